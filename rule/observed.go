package rule

// These bind a sender, but a receiver ignores a breach or cannot tell it from something else.
// Only an observer of the wire judges them.

// MPA (RFC 5044), judged by an observer.
var (
	ULPDULength     = define("rfc5044/3/ulpdu-length", Must)
	MULPDU          = define("rfc5044/4.5/mulpdu", Should)
	Padding         = define("rfc5044/4.1/padding", Must)
	MarkerReserved  = define("rfc5044/4.2/marker-reserved", Must)
	MarkersAsAsked  = define("rfc5044/7.1.1/markers-as-asked", Must)
	StartupReserved = define("rfc5044/7.1.1/reserved", Must)
	WaitForRequest  = define("rfc5044/7.1.2/wait-for-request", Must)
	WaitForReply    = define("rfc5044/7.1.2/wait-for-reply", Must)
	InitiatorFirst  = define("rfc5044/7.1.2/initiator-first", Must)
	AfterReject     = define("rfc5044/7.1.2/after-reject", Must)
)

// Enhanced connection establishment (RFC 6581), judged by an observer.
var (
	EnhancedRevision  = define("rfc6581/6/enhanced-revision", Must)
	ResponderORD      = define("rfc6581/9.1/responder-ord", Must)
	UnnegotiatedDepth = define("rfc6581/9.1/unnegotiated", Must)
	RTRFlags          = define("rfc6581/9.2/rtr-flags", Must)
)

// DDP (RFC 5041), judged by an observer.
var (
	DDPReserved       = define("rfc5041/4.1/reserved", Must)
	ULPConstant       = define("rfc5041/4.2/ulp-constant", Must)
	MSNSequence       = define("rfc5041/4.3/msn-sequence", Must)
	EmptyMessage      = define("rfc5041/5.2/empty-message", Must)
	MessageLength     = define("rfc5041/5.2/message-length", Must)
	IncreasingOffsets = define("rfc5041/5.3/increasing-offsets", Should)
	FinishMessage     = define("rfc5041/6.2.1/finish-message", Should)
)

// RDMAP (RFC 5040), judged by an observer.
var (
	RDMAPReserved     = define("rfc5040/4.1/reserved", Must)
	UnusedSTag        = define("rfc5040/4.1/invalidate-stag-zero", Must)
	TerminateLayout   = define("rfc5040/4.8/terminate-layout", Must)
	TerminateCode     = define("rfc5040/4.8/terminate-code", Must)
	TerminateReserved = define("rfc5040/4.8/terminate-reserved", Must)
	TerminateEncloses = define("rfc5040/4.8/terminate-encloses", Should)
	ReadAnswered      = define("rfc5040/5.2.1/answered", Must)
	// InvalidatedSTag is a SHOULD because the STag may have been registered again.
	InvalidatedSTag   = define("rfc5040/5.3/invalidated-stag", Should)
	AfterTerminate    = define("rfc5040/5.4/after-terminate", Must)
	GracefulTerminate = define("rfc5040/6.2.1/graceful-teardown", Should)
)

// AtomicUnused is of the RDMAP extensions (RFC 7306), which state it without a keyword.
var AtomicUnused = define("rfc7306/5.2.1/unused-fields", Should)
