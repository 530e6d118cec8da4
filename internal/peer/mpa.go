package peer

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

const (
	// assumedMSS gives segments that cross Ethernet whole, over IPv6 and with timestamps.
	assumedMSS = 1428
	readSize   = 64 << 10
)

// MPA is a [Link] on a byte stream. The stream's own Write sends any bytes at any time, and its
// deadlines limit the start-up.
type MPA struct {
	net.Conn
	// Encoder and Decoder are set by the start-up, and are the script's to change.
	Encoder mpa.Encoder
	Decoder mpa.Decoder

	input   []byte
	readErr error
}

var _ Wire = (*MPA)(nil)

// Initiate sends a Request, whatever it holds, and reads the Reply.
func (m *MPA) Initiate(request mpa.Frame) (mpa.Frame, error) {
	if err := mpa.WriteFrame(m.Conn, &request); err != nil {
		return mpa.Frame{}, err
	}
	reply, err := mpa.ReadFrame(m.Conn, mpa.Reply)
	m.Agree(request, reply)
	return reply, err
}

// Respond reads a Request, and sends what answer makes of it.
func (m *MPA) Respond(answer func(request mpa.Frame) mpa.Frame) (request mpa.Frame, err error) {
	if request, err = mpa.ReadFrame(m.Conn, mpa.Request); err != nil {
		return request, err
	}
	reply := answer(request)
	m.Agree(reply, request)
	return request, mpa.WriteFrame(m.Conn, &reply)
}

// Agree sets the framing that follows from the two start-up frames (RFC 5044 7.1.1). A script
// calls it only if it has exchanged those as raw bytes.
func (m *MPA) Agree(ours, theirs mpa.Frame) {
	crc := ours.CRC || theirs.CRC
	m.Encoder = mpa.Encoder{Format: mpa.Format{CRC: crc, Markers: theirs.Markers}}
	m.Decoder = mpa.Decoder{Format: mpa.Format{CRC: crc, Markers: ours.Markers}}
}

// Frame gives the FPDUs of the next segments, for the script to spoil, cut and write.
func (m *MPA) Frame(segments ...[]byte) []byte {
	var fpdus []byte
	for _, segment := range segments {
		fpdus = m.Encoder.Append(fpdus, segment)
	}
	return fpdus
}

// WriteCut writes b in pieces that end at the given rising positions, one write each.
func (m *MPA) WriteCut(b []byte, cuts ...int) error {
	start := 0
	for _, end := range append(slices.Clip(cuts), len(b)) {
		if _, err := m.Write(b[start:end]); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// WriteSegments frames the segments and writes them at once.
func (m *MPA) WriteSegments(segments ...[]byte) error { return m.WriteCut(m.Frame(segments...)) }

// ReadSegment reads and verifies one FPDU.
func (m *MPA) ReadSegment() ([]byte, error) {
	for {
		if segment, size, err := m.Decoder.Next(m.input); size > 0 {
			m.input = m.input[size:]
			return slices.Clone(segment), err
		}
		if err := m.readErr; err != nil {
			if m.readErr = nil; errors.Is(err, io.EOF) && len(m.input) > 0 {
				err = rule.ClosedMidway.Errorf("the connection was closed %d bytes into an FPDU", len(m.input))
			}
			return nil, err
		}
		if len(m.input) == cap(m.input) {
			m.input = slices.Grow(m.input, readSize)
		}
		var n int
		n, m.readErr = m.Read(m.input[len(m.input):cap(m.input)])
		m.input = m.input[:len(m.input)+n]
	}
}

// MaxSegment is the MULPDU of an Ethernet path.
func (m *MPA) MaxSegment() int { return m.Encoder.MULPDU(assumedMSS) }

// CloseWrite sends a FIN, or fails if the stream cannot close one half.
func (m *MPA) CloseWrite() error {
	if conn, ok := m.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Close closes the stream. Only TCP, bare or beneath TLS, can show an abort.
func (m *MPA) Close(abort bool) error {
	conn := m.Conn
	if secure, ok := conn.(*tls.Conn); ok && abort {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok && abort {
		_ = tcp.SetLinger(0) // the Close reports a broken socket
	}
	return conn.Close()
}
