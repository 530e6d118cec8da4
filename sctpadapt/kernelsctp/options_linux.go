package kernelsctp

import (
	"cmp"
	"encoding/binary"
	"unsafe"

	"github.com/ishidawataru/sctp"
	"golang.org/x/sys/unix"
)

// What the library lacks of linux/sctp.h.
const (
	optionRemoteUDPPort = 132
	heartbeatEnable     = 1
	flagSackImmediately = 8
)

const (
	// socketBuffer, which Linux doubles, also bounds the unacknowledged chunks: each is charged
	// several hundred bytes, so they stay far below the limit of RFC 5043 10.
	socketBuffer = 1 << 20
	// maxRetransmissions, the greatest timeout and the heartbeats make up the PeerTimeout.
	maxRetransmissions = 6
	// minRTO, in milliseconds, exceeds the delay of a SACK.
	minRTO = 300
)

type rtoInfo struct{ _, initial, max, min uint32 }

type associationInfo struct {
	_                  uint32
	maxRetransmissions uint16
	_                  [14]byte
}

type pathParameters struct {
	_                  [4 + 128]byte // every association and address
	heartbeatInterval  uint32
	maxRetransmissions uint16
	_                  [8]byte
	flags              [4]byte // not aligned
	_                  [2]byte
}

type udpEncapsulation struct {
	_    uint32
	_    [128 / unsafe.Sizeof(uintptr(0))]uintptr
	port [2]byte
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func setOption[T any](fd, option int, value T) error {
	return unix.SetsockoptString(fd, sctp.SOL_SCTP, option, string(bytesOf(&value)))
}

// configure prepares a socket for its handshake. Accepted ones inherit all of it.
func configure(fd int, config Config) error {
	// An unanswered heartbeat takes its interval and up to one and a half timeouts.
	round := uint32(config.PeerTimeout.Milliseconds() / (maxRetransmissions + 2))
	rto := round / 2
	path := pathParameters{heartbeatInterval: round / 4, maxRetransmissions: maxRetransmissions}
	binary.NativeEndian.PutUint32(path.flags[:], heartbeatEnable)
	library := sctp.NewSCTPConn(fd, nil)
	err := cmp.Or(
		library.SetInitMsg(config.Streams, config.Streams, 0, 0),
		library.SubscribeEvents(sctp.SCTP_EVENT_DATA_IO|sctp.SCTP_EVENT_ADAPTATION_LAYER),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		library.SetReadBuffer(socketBuffer),
		library.SetWriteBuffer(socketBuffer),
		setOption(fd, sctp.SCTP_ADAPTATION_LAYER, *config.Indication),
		setOption(fd, sctp.SCTP_NODELAY, int32(1)), // RFC 5043 11.2
		setOption(fd, sctp.SCTP_RTOINFO, rtoInfo{initial: rto, max: rto, min: min(minRTO, rto)}),
		setOption(fd, sctp.SCTP_ASSOCINFO, associationInfo{maxRetransmissions: maxRetransmissions}),
		setOption(fd, sctp.SCTP_PEER_ADDR_PARAMS, path),
	)
	if err != nil || config.UDPPort == 0 {
		return err
	}
	var encapsulation udpEncapsulation
	binary.BigEndian.PutUint16(encapsulation.port[:], config.UDPPort)
	return setOption(fd, optionRemoteUDPPort, encapsulation)
}
