package dissect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
)

// ULP is an upper-layer protocol, recognised by its private data.
type ULP struct {
	Name string
	// Summary gives what the private data says, such as "queue 0, receive queue size 32".
	Summary string

	offset int
	specs  []spec
}

// The protocols' names, which are also the layers of their fields.
const (
	NVMe      = "NVMe-oF"
	RPC       = "RPC-over-RDMA"
	SMBDirect = "SMB Direct"
)

const (
	nvmePort       = 4420
	nvmeSize       = 32
	nvmeRejectSize = 4
	nvmeSection    = "NVMe RDMA Transport"
	rpcMagic       = "\xf6\xab\x0e\x18"
	rpcSize        = 8
	smbSize        = 8
	smbSection     = "MS-SMBD appendix A"
)

func little16(v uint64) string { return decimal(uint64(bits.ReverseBytes16(uint16(v)))) }
func little32(v uint64) string { return decimal(uint64(bits.ReverseBytes32(uint32(v)))) }
func rpcBytes(v uint64) string { return decimal((v + 1) << 10) }

func nvmeStatus(v uint64) string {
	status := bits.ReverseBytes16(uint16(v))
	reasons := []string{
		1: "invalid private data length", "invalid record format", "invalid queue ID", "invalid host send queue size",
		"invalid host receive queue size", "no resources", "invalid IRD", "invalid ORD", "invalid controller ID",
	}
	if status == 0 || int(status) >= len(reasons) {
		return fmt.Sprintf("%d (unknown)", status)
	}
	return fmt.Sprintf("%d (%s)", status, reasons[status])
}

var (
	nvmeFormat  = spec{NVMe, "Record format", nvmeSection, 2, 0, little16, "It names the layout of this private data; only 0 is defined."}
	nvmeRequest = []spec{
		nvmeFormat,
		{NVMe, "Queue ID", nvmeSection, 2, 0, little16, "Each NVMe queue has a connection of its own; queue 0 is the admin queue."},
		{NVMe, "Host receive queue size", nvmeSection, 2, 0, little16, "It is how many completions the host can receive at once."},
		{NVMe, "Host send queue size", nvmeSection, 2, 0, little16, "It is one less than the number of commands that the host may have in flight."},
		{NVMe, "Controller ID", nvmeSection, 2, 0, little16, "It names the controller that an I/O queue belongs to."},
	}
	nvmeAccept = []spec{
		nvmeFormat,
		{NVMe, "Controller receive queue size", nvmeSection, 2, 0, little16, "It is how many commands the controller can receive at once."},
	}
	nvmeReject = []spec{nvmeFormat, {NVMe, "Status", nvmeSection, 2, 0, nvmeStatus, "It says why the target refused the queue."}}

	rpcFields = []spec{
		{RPC, "Format identifier", "RFC 8797 4", 4, 0, hex32, "This fixed number marks the private data as that of RPC-over-RDMA version 1."},
		{RPC, "Version", "RFC 8797 4", 1, 0, decimal, "It names the layout of the fields that follow."},
		{RPC, "Reserved", "RFC 8797 4", 1, 0xfe, decimal, reservedPurpose},
		{RPC, "Remote invalidation", "RFC 8797 4.1", 1, 0x01, flag("no", "supported"), "If both ends set it, a reply may come as a Send with Invalidate."},
		{RPC, "Send size", "RFC 8797 4.2", 1, 0, rpcBytes, "It is the largest message, in bytes, that this end puts in one Send."},
		{RPC, "Receive size", "RFC 8797 4.2", 1, 0, rpcBytes, "It is the largest message, in bytes, that this end can receive in one Send."},
	}
)

func smbFields(show func(uint64) string) []spec {
	return []spec{
		{SMBDirect, "IRD", smbSection, 4, 0, show, "It is how many Reads the sender can serve at once, for which MPA revision 1 has no field."},
		{SMBDirect, "ORD", smbSection, 4, 0, show, "It is how many Reads the sender wants to have in flight, for which MPA revision 1 has no field."},
	}
}

// Protocol recognises the private data of a start-up frame, or gives nil.
func Protocol(s *follow.Startup) *ULP {
	// NVMe's answers are mostly zeros, so they need more to go by.
	nvme := s.Conn.Sides[follow.Responder].Address.Port() == nvmePort
	if request := s.Conn.Sides[follow.Initiator].Startup; request != nil && !nvme {
		asked := recognise(&request.MPA, false)
		nvme = asked != nil && asked.Name == NVMe
	}
	return recognise(&s.MPA, nvme)
}

func recognise(frame *mpa.Frame, nvme bool) *ULP {
	b := frame.PrivateData
	zero := func(from, to int) bool { return !slices.ContainsFunc(b[from:to], func(c byte) bool { return c != 0 }) }
	depths := func(order binary.ByteOrder) bool { return order.Uint32(b)|order.Uint32(b[4:]) <= llp.Unnegotiated }
	rpcAt := bytes.Index(b, []byte(rpcMagic))
	smb := len(b) == smbSize && frame.Terms == nil && !zero(0, smbSize)
	switch {
	case rpcAt >= 0 && len(b) >= rpcAt+rpcSize:
		return newULP(b, rpcAt, rpcFields, "")
	case frame.Kind == mpa.Request && len(b) == nvmeSize && zero(0, 2) && !zero(4, 6) && !zero(6, 8) && zero(10, nvmeSize):
		return newULP(b, 0, nvmeRequest, "")
	case frame.Kind == mpa.Reply && nvme && frame.Reject && len(b) >= nvmeRejectSize:
		return newULP(b, 0, nvmeReject, "")
	case frame.Kind == mpa.Reply && nvme && len(b) == nvmeSize:
		return newULP(b, 0, nvmeAccept, "")
	case smb && depths(binary.BigEndian):
		return newULP(b, 0, smbFields(decimal), "")
	case smb && depths(binary.LittleEndian): // as Linux's client has sent them
		return newULP(b, 0, smbFields(little32), " (little-endian)")
	}
	return nil
}

func newULP(b []byte, offset int, specs []spec, remark string) *ULP {
	c := newCursor(b[offset:], len(b)-offset)
	c.read(specs...)
	var parts []string
	for _, f := range c.fields {
		if !slices.Contains([]string{"Record format", "Format identifier", "Reserved"}, f.Name) {
			parts = append(parts, lowerFirst(f.Name)+" "+f.Value)
		}
	}
	return &ULP{Name: specs[0].layer, Summary: strings.Join(parts, ", ") + remark, offset: offset, specs: specs}
}

// lowerFirst leaves an abbreviation as it is.
func lowerFirst(name string) string {
	if name == strings.ToUpper(name) {
		return name
	}
	return strings.ToLower(name[:1]) + name[1:]
}
