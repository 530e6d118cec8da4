// Package mpa is Marker PDU Aligned framing (RFC 5044) with enhanced connection establishment
// (RFC 6581): it carries DDP segments over a TCP byte stream.
//
// A connection starts with an exchange of [Frame] values, which [Config] negotiates. After
// that, an [Encoder] and a [Decoder] turn segments into FPDUs and back, and a [Stream] runs
// them on a socket.
package mpa

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// FrameHeaderSize is the size of a start-up frame without its private data.
const FrameHeaderSize = 20

const (
	requestKey = "MPA ID Req Frame"
	replyKey   = "MPA ID Rep Frame"

	flagMarkers  = 0x80
	flagCRC      = 0x40
	flagReject   = 0x20
	flagEnhanced = 0x10
)

// ErrNotIWARP is in the chain of every error that shows the peer to be something else.
var ErrNotIWARP = errors.New("the peer does not speak iWARP, and both ends must")

// Kind tells the two start-up frames apart.
type Kind uint8

// The initiator sends the Request, and the responder the Reply.
const (
	Request Kind = iota
	Reply
)

// String gives "Request" or "Reply".
func (k Kind) String() string { return [...]string{"Request", "Reply"}[k] }

func (k Kind) key() string { return [...]string{requestKey, replyKey}[k] }

// Frame is an MPA Request or Reply (RFC 5044 7.1.1, RFC 6581 6).
type Frame struct {
	Kind     Kind
	Revision uint8
	// Markers asks the frame's receiver to put markers in what it sends.
	Markers bool
	CRC     bool
	Reject  bool
	// Terms is nil in a frame that is not enhanced.
	Terms *llp.Terms
	// PrivateData is the application's, without the terms.
	PrivateData []byte
}

// Append encodes the frame onto b.
func (f *Frame) Append(b []byte) ([]byte, error) {
	termsSize := 0
	if f.Terms != nil {
		termsSize = llp.TermsSize
	}
	if limit := llp.MaxPrivateData - termsSize; len(f.PrivateData) > limit {
		return b, fmt.Errorf("%d bytes of private data exceed the %d that this revision %d %v can carry",
			len(f.PrivateData), limit, f.Revision, f.Kind)
	}
	flags := flagIf(f.Markers, flagMarkers) | flagIf(f.CRC, flagCRC) |
		flagIf(f.Reject, flagReject) | flagIf(f.Terms != nil, flagEnhanced)
	b = append(append(b, f.Kind.key()...), flags, f.Revision)
	b = binary.BigEndian.AppendUint16(b, uint16(termsSize+len(f.PrivateData)))
	if f.Terms != nil {
		b = f.Terms.Append(b)
	}
	return append(b, f.PrivateData...), nil
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// ParseFrame decodes the frame at the start of b, whose bytes its private data shares. If size
// exceeds len(b), the frame is incomplete and has at least that size. A wrong key is an error
// from its first wrong byte on. Any revision is accepted: [Config] judges that.
func ParseFrame(b []byte, kind Kind) (f Frame, size int, err error) {
	if err := checkKey(b, kind); err != nil {
		return f, 0, err
	}
	if len(b) < FrameHeaderSize {
		return f, FrameHeaderSize, nil
	}
	flags, length := b[16], int(binary.BigEndian.Uint16(b[18:]))
	if length > llp.MaxPrivateData {
		return f, 0, rule.PrivateDataLength.Errorf(
			"peer's MPA %v announces %d bytes of private data, but the limit is %d", kind, length, llp.MaxPrivateData)
	}
	// Before revision 2 the enhanced flag is a reserved bit, and not to be checked.
	enhanced := flags&flagEnhanced != 0 && b[17] >= 2
	if enhanced && length < llp.TermsSize {
		return f, 0, rule.EnhancedData.Errorf(
			"peer's MPA %v is enhanced, but its %d bytes of private data cannot hold IRD and ORD", kind, length)
	}
	if size = FrameHeaderSize + length; len(b) < size {
		return f, size, nil
	}
	f = Frame{
		Kind:        kind,
		Revision:    b[17],
		Markers:     flags&flagMarkers != 0,
		CRC:         flags&flagCRC != 0,
		Reject:      flags&flagReject != 0 && kind == Reply,
		PrivateData: b[FrameHeaderSize:size:size],
	}
	if enhanced {
		f.Terms = new(llp.ParseTerms([llp.TermsSize]byte(f.PrivateData)))
		f.PrivateData = f.PrivateData[llp.TermsSize:]
	}
	return f, size, nil
}

func checkKey(b []byte, kind Kind) error {
	key := string(b[:min(len(b), len(requestKey))])
	switch {
	case strings.HasPrefix(kind.key(), key):
		return nil
	case kind == Reply && strings.HasPrefix(requestKey, key):
		return fmt.Errorf("%w: %w", ErrNotIWARP, rule.StartupRoles.Errorf(
			"it answered our MPA Request with a Request, as an echo server does, or a second initiator"))
	default:
		return fmt.Errorf("%w: %w", ErrNotIWARP, rule.StartupKey.Errorf("it sent %+q in place of an MPA %v", key, kind))
	}
}
