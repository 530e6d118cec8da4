package rule

// DDP over SCTP (RFC 5043, RFC 6581 7). It has no Terminate codes: a breach ends the session, or
// the association if it lies in how that was set up.
var (
	AdaptationIndication = define("rfc5043/5.1/indication", Must)
	ChunkProtocol        = define("rfc5043/5.2/ppid", Must)
	ChunkHeader          = define("rfc5043/5.2.1/chunk-header", Must)
	ControlFunction      = define("rfc5043/5.2.3/function-code", Must)
	ControlPrivateData   = define("rfc5043/5.2.3/private-data-length", Must)
	TerminatePrivateData = define("rfc5043/5.2.3/terminate-private-data", Must)
	SessionSequence      = define("rfc5043/6.1/sequence", Must)
	ControlOrder         = define("rfc5043/6.6/control-order", Must)
	InitiateFirst        = define("rfc5043/6.6/initiate-first", Must)
	StreamReuse          = define("rfc5043/6.6/stream-reuse", Must)
	StreamCounts         = define("rfc5043/8/stream-counts", Must)
	ChunkFragmentation   = define("rfc5043/9/fragmentation", Must)
	ChunkUnordered       = define("rfc5043/10/unordered", Must)
	SSNRange             = define("rfc5043/10/ssn-range", Must)
	EnhancedControl      = define("rfc6581/7/enhanced-data", Must)
)
