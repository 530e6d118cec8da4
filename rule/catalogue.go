package rule

// MPA (RFC 5044). A bad start-up frame is answered by closing the connection.
var (
	StartupKey        = define("rfc5044/7.1.1/key", Must)
	StartupRevision   = define("rfc5044/7.1.1/revision", Must)
	PrivateDataLength = define("rfc5044/7.1.1/private-data-length", Must)
	StartupRoles      = define("rfc5044/7.1.2/one-initiator", Must)
	ClosedMidway      = fatal("rfc5044/8/closed-midway", LayerLLP, 0, 1)
	CRC               = fatal("rfc5044/4.4/crc", LayerLLP, 0, 2)
	MarkerPointer     = fatal("rfc5044/4.3/marker-pointer", LayerLLP, 0, 3)
)

// Enhanced connection establishment (RFC 6581).
var (
	EnhancedData    = define("rfc6581/6/enhanced-data", Must)
	EnhancedInKind  = define("rfc6581/10/answer-in-kind", Must)
	StartupFailure  = fatal("rfc6581/9.3/local-failure", LayerLLP, 0, 5)
	InsufficientIRD = fatal("rfc6581/9.1/insufficient-ird", LayerLLP, 0, 6)
	ConnectionModel = fatal("rfc6581/9.2/connection-model", LayerLLP, 0, 7)
	NoMatchingRTR   = fatal("rfc6581/9.2/no-matching-rtr", LayerLLP, 0, 7)
	RTRFirst        = fatal("rfc6581/5/rtr-first", LayerLLP, 0, 7)
)

// DDP (RFC 5041).
var (
	// ConnectionLost is the same over TCP and SCTP.
	ConnectionLost = define("rfc5041/6.2.2/connection-lost", Must)
	// SegmentHeader has no code in the RFC; ours is RDMAP's error of one stream.
	SegmentHeader   = fatal("rfc5041/4.4/header", LayerRDMAP, 2, 7)
	SegmentOrder    = fatal("rfc5041/3/segment-order", LayerDDP, 0, 0)
	STagValid       = fatal("rfc5041/7.1/stag-valid", LayerDDP, 1, 0)
	STagWritable    = fatal("rfc5041/7.1/stag-writable", LayerDDP, 1, 0)
	STagConstant    = fatal("rfc5041/4.2/stag-constant", LayerDDP, 1, 0)
	STagBounds      = fatal("rfc5041/7.1/stag-bounds", LayerDDP, 1, 1)
	TaggedOffsets   = fatal("rfc5041/5.2/tagged-offsets", LayerDDP, 1, 1)
	STagStream      = fatal("rfc5041/7.1/stag-stream", LayerDDP, 1, 2)
	OffsetWrap      = fatal("rfc5041/7.1/offset-wrap", LayerDDP, 1, 3)
	TaggedVersion   = fatal("rfc5041/4.1/tagged-version", LayerDDP, 1, 4)
	QueueNumber     = fatal("rfc5041/7.1/queue-number", LayerDDP, 2, 1)
	NoBuffer        = fatal("rfc5041/7.1/no-buffer", LayerDDP, 2, 2)
	MSNRange        = fatal("rfc5041/7.1/msn-range", LayerDDP, 2, 3)
	MessageOrder    = fatal("rfc5041/5.3/message-order", LayerDDP, 2, 3)
	MessageOffset   = fatal("rfc5041/7.1/message-offset", LayerDDP, 2, 4)
	UntaggedOffsets = fatal("rfc5041/5.2/untagged-offsets", LayerDDP, 2, 4)
	MessageTooLong  = fatal("rfc5041/7.2/message-too-long", LayerDDP, 2, 5)
	UntaggedVersion = fatal("rfc5041/4.1/untagged-version", LayerDDP, 2, 6)
)

// RDMAP (RFC 5040).
var (
	LocalFailure      = fatal("rfc5040/7.1/local-failure", LayerRDMAP, 0, 0)
	SourceValid       = fatal("rfc5040/7.2/source-stag", LayerRDMAP, 1, 0)
	SourceBounds      = fatal("rfc5040/7.2/source-bounds", LayerRDMAP, 1, 1)
	SourceRights      = fatal("rfc5040/7.2/source-rights", LayerRDMAP, 1, 2)
	SourceStream      = fatal("rfc5040/7.2/source-stream", LayerRDMAP, 1, 3)
	SourceWrap        = fatal("rfc5040/7.2/source-wrap", LayerRDMAP, 1, 4)
	CannotInvalidate  = fatal("rfc5040/5.3/invalidate", LayerRDMAP, 1, 9)
	Version           = fatal("rfc5040/7.2/version", LayerRDMAP, 2, 5)
	Opcode            = fatal("rfc5040/7.2/opcode", LayerRDMAP, 2, 6)
	OpcodeQueue       = fatal("rfc5040/4.1/opcode-queue", LayerRDMAP, 2, 6)
	ReadRequestHeader = fatal("rfc5040/4.4/read-request-header", LayerRDMAP, 2, 7)
	ReadResponseRange = fatal("rfc5040/5.2.2/response-range", LayerDDP, 1, 1)
	// ReadDepth is DDP's "no buffer": each Read Request takes one of IRD buffers (RFC 5040 5.2.2).
	ReadDepth       = fatal("rfc5040/6.1/read-depth", LayerDDP, 2, 2)
	TerminateHeader = define("rfc5040/4.8/terminate-header", Must)
)

// RDMAP extensions (RFC 7306). It gives a code only for misalignment; the others get the same.
var (
	AtomicRequestHeader = fatal("rfc7306/5.2.1/atomic-request-header", LayerRDMAP, 2, 7)
	AtomicOpcode        = fatal("rfc7306/5.2.1/atomic-opcode", LayerRDMAP, 2, 6)
	AtomicResponse      = fatal("rfc7306/5.2.2/atomic-response", LayerRDMAP, 2, 7)
	AtomicAlignment     = fatal("rfc7306/8.2/atomic-alignment", LayerRDMAP, 2, 7)
	ImmediateSize       = fatal("rfc7306/6.3/immediate-size", LayerRDMAP, 2, 7)
)
