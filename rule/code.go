package rule

import "fmt"

// The layers that a Terminate can name (RFC 5040 4.8).
const (
	LayerRDMAP = 0
	LayerDDP   = 1
	LayerLLP   = 2
)

// Code is the cause that a Terminate message carries.
type Code struct {
	Layer  uint8
	Type   uint8
	Number uint8
}

// String gives the code as layer/type/code, such as "1/2/5".
func (c Code) String() string { return fmt.Sprintf("%d/%d/%d", c.Layer, c.Type, c.Number) }

// Defined reports whether an RFC assigns the code.
func (c Code) Defined() bool {
	_, ok := meanings[c.Canonical()]
	return ok
}

// Meaning explains the code to the end that received it.
func (c Code) Meaning() string {
	if meaning, ok := meanings[c.Canonical()]; ok {
		return meaning
	}
	return "it gave a cause that no RFC defines"
}

// Canonical drops the number of RDMAP's local catastrophic error, which may be anything.
func (c Code) Canonical() Code {
	if c.Layer == LayerRDMAP && c.Type == 0 {
		return Code{}
	}
	return c
}

// The codes are those of RFC 5040 4.8, RFC 5041 7.2, RFC 5044 8 and RFC 6581 8.
var meanings = map[Code]string{
	{0, 0, 0}:    "it had a failure of its own",
	{0, 1, 0}:    "it does not know the STag that we named",
	{0, 1, 1}:    "we asked for bytes outside its region",
	{0, 1, 2}:    "its region does not grant the access that we asked for",
	{0, 1, 3}:    "the STag that we named does not belong to this connection",
	{0, 1, 4}:    "the range that we asked for wraps around 2^64",
	{0, 1, 9}:    "it cannot invalidate the STag that we named",
	{0, 1, 0xff}: "we broke its memory protection in a way that it did not specify",
	{0, 2, 5}:    "it does not accept our RDMAP version",
	{0, 2, 6}:    "it did not expect our opcode",
	{0, 2, 7}:    "it could not carry out our request on this connection",
	{0, 2, 8}:    "it had a failure that affects all its connections",
	{0, 2, 9}:    "it cannot invalidate the STag that we named",
	{0, 2, 0xff}: "it refused our operation without saying why",
	{1, 0, 0}:    "its DDP layer had a failure of its own",
	{1, 1, 0}:    "the STag that we wrote to is unknown to it, or not writable",
	{1, 1, 1}:    "we wrote outside its region",
	{1, 1, 2}:    "the STag that we wrote to does not belong to this connection",
	{1, 1, 3}:    "the range that we wrote wraps around 2^64",
	{1, 1, 4}:    "it does not accept our DDP version",
	{1, 2, 1}:    "it has no queue of the number that we used",
	{1, 2, 2}:    "no receive was posted for our message; iWARP does not retry, so it must post one before we send",
	{1, 2, 3}:    "our message sequence number was out of range",
	{1, 2, 4}:    "our message offset was invalid",
	{1, 2, 5}:    "our message was longer than the receive that it had posted",
	{1, 2, 6}:    "it does not accept our DDP version",
	{2, 0, 1}:    "it lost the TCP connection",
	{2, 0, 2}:    "one of our FPDUs had a wrong CRC",
	{2, 0, 3}:    "our markers and lengths disagreed on where an FPDU starts",
	{2, 0, 4}:    "our MPA Request or Reply was invalid",
	{2, 0, 5}:    "it had a failure of its own during start-up",
	{2, 0, 6}:    "it cannot serve as many Reads at once as we asked for",
	{2, 0, 7}:    "we have no ready-to-receive message in common",
}
