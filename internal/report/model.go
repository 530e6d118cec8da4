package report

// data is what the page's scripts get, as JSON. Times are seconds since the first packet, and
// each pair is indexed by side: the initiator, then the responder.
type data struct {
	// Connections has the troubled ones first.
	Connections []*connection `json:"connections"`
	Kinds       []fieldKind   `json:"kinds"`
	// About has a sentence for each name of a row.
	About map[string]string `json:"about"`
}

// tone is how bad something is.
type tone string

const (
	good  tone = "good"
	mixed tone = "mixed"
	bad   tone = "bad"
)

type connection struct {
	Number int       `json:"number"`
	Ends   [2]string `json:"ends"`
	SCTP   bool      `json:"sctp"`
	// Blind tells that the capture may lack segments.
	Blind bool   `json:"blind"`
	Rows  []*row `json:"rows"`
	// Skipped is what is left out behind the last row.
	Skipped skipped `json:"skipped,omitzero"`
	// Focus is the row to select first.
	Focus   int       `json:"focus"`
	Regions []*region `json:"regions"`
	// Unpictured counts the segments that went to regions for which there was no room.
	Unpictured int   `json:"unpictured"`
	Plots      plots `json:"plots"`

	Answer answer `json:"-"`
}

// row is a rung of the ladder: a start-up frame, a message, an ending or a note on the capture.
type row struct {
	// At counts the connection's rows from 1, those left out included.
	At int `json:"at"`
	// Skipped is what is left out just before it.
	Skipped skipped `json:"skipped,omitzero"`
	From    int     `json:"from"`
	Class   string  `json:"class"`
	Name    string  `json:"name"`
	Summary string  `json:"summary"`
	// Aside says what sets it apart from others of its class.
	Aside string  `json:"aside,omitempty"`
	Time  float64 `json:"time"`
	// Frames are its first and its last.
	Frames [2]int `json:"frames"`
	Size   uint64 `json:"size"`
	// Header is the size of a message's DDP headers, and 0 for any other row.
	Header int `json:"header,omitempty"`
	// Parts are those of its Count frames or segments that there was room for.
	Count int     `json:"count"`
	Parts []*part `json:"parts,omitempty"`
	// Follows is the row of a response's request or of a Terminate's cause, or -1 if that is left out.
	Follows int `json:"follows,omitempty"`
	// Latency is the time from a Read Request to the end of this, its response.
	Latency  float64  `json:"latency,omitempty"`
	Findings []remark `json:"findings,omitempty"`
}

type skipped struct {
	Messages int `json:"messages"`
	Others   int `json:"others"`
}

// remark is a finding as it stands beside its message.
type remark struct {
	Severity string `json:"severity"`
	Rule     string `json:"rule"`
	Observed string `json:"observed"`
	Expected string `json:"expected"`
}

// part is a start-up frame, an FPDU or the payload of an SCTP chunk.
type part struct {
	// Index counts the message's segments from 1.
	Index int `json:"index"`
	// Of Size bytes, the capture has the first Captured, and the page has Bytes.
	Size     int    `json:"size"`
	Captured int    `json:"captured"`
	Bytes    []byte `json:"bytes"`
	// Pieces are the packets that carried it: frame, offset in that, size, and the packet's size.
	Pieces [][4]int `json:"pieces"`
	// Fields are: index of the kind, start, end, mask and value.
	Fields [][5]any `json:"fields"`
	// Faulty tells that a finding is about this very segment.
	Faulty bool `json:"faulty,omitempty"`
}

// fieldKind is what all fields of one name share.
type fieldKind struct {
	Layer   string `json:"layer"`
	Name    string `json:"name"`
	Purpose string `json:"purpose"`
	Section string `json:"section"`
}
