package rule

// These oblige an end to accept or to do something. Only a peer that tries can judge them.

// MPA (RFC 5044), judged by a peer that tries.
var (
	ULPDUSize       = define("rfc5044/3/ulpdu-size", Must)
	MarkerPlacement = define("rfc5044/4.3/marker-placement", Must)
	CRCByDefault    = define("rfc5044/4.4/crc-by-default", Should)
	FPDUBoundaries  = define("rfc5044/6/fpdu-boundaries", Must)
	CRCAsAsked      = define("rfc5044/7.1.1/crc-as-asked", Must)
	PrivateData     = define("rfc5044/7.1.1/private-data", Must)
	WholeFrame      = define("rfc5044/7.1.2/whole-frame", Must)
	Rejection       = define("rfc5044/7.1.2/rejection", Should)
	NothingAfterMPA = define("rfc5044/8/nothing-after-error", Must)
)

// Enhanced connection establishment (RFC 6581), judged by a peer that tries.
var (
	RTRAgreed      = define("rfc6581/9.2/rtr-agreed", Must)
	InitiatorDepth = define("rfc6581/9.1/initiator-ord", Must)
)

// DDP (RFC 5041), judged by a peer that tries.
var (
	Placement       = define("rfc5041/5.2/placement", Must)
	Delivery        = define("rfc5041/5.4/delivery", Must)
	GracefulClose   = define("rfc5041/6.2.1/graceful-close", Should)
	NothingAfterDDP = define("rfc5041/7.1/nothing-after-error", Must)
)

// RDMAP (RFC 5040), judged by a peer that tries.
var (
	SinkCopied     = define("rfc5040/4.4/sink-copied", Must)
	WritePlaced    = define("rfc5040/5.1/write-placed", Must)
	ResponseOrder  = define("rfc5040/5.2.2/response-order", Must)
	ResponseTaken  = define("rfc5040/5.2.2/response-delivered", Must)
	SendDelivered  = define("rfc5040/5.3/send-delivered", Must)
	TerminateQueue = define("rfc5040/5.4/terminate-queue", Must)
	TerminateTaken = define("rfc5040/5.4/terminate-delivered", Must)
	Ordering       = define("rfc5040/5.5/ordering", Must)
	FirstError     = define("rfc5040/7.1/first-error", Must)
	STagRandom     = define("rfc5040/8.1.1/stag-unpredictable", Must)
)

// Security (RFC 5042), judged by a peer that tries.
var (
	OtherDomain   = define("rfc5042/6.1.1/other-domain", Must)
	BufferOverrun = define("rfc5042/6.2.1/buffer-overrun", Must)
	AfterRevoking = define("rfc5042/6.2.2/after-revoking", Must)
	AccessRights  = define("rfc5042/6.3.5/access-rights", Must)
	StreamsApart  = define("rfc5042/6.4.1/streams-apart", Should)
)

// DDP over SCTP (RFC 5043), judged by a peer that tries.
var (
	SessionsApart   = define("rfc5043/6/sessions-apart", Must)
	SessionEnd      = define("rfc5043/6.2/session-terminate", Must)
	OtherIndication = define("rfc5043/11.1/other-indication", Must)
)

// RDMAP extensions (RFC 7306), judged by a peer that tries.
var (
	ExtensionHeader   = define("rfc7306/4.1/header", Must)
	FetchAddResult    = define("rfc7306/5.1.1/fetch-add", Must)
	CmpSwapResult     = define("rfc7306/5.1.2/cmp-swap", Must)
	Atomicity         = define("rfc7306/5.3/atomicity", Must)
	AtomicOrder       = define("rfc7306/5.4/atomic-order", Must)
	ImmediateDelivery = define("rfc7306/6.3/immediate-delivered", Must)
	AtomicTarget      = define("rfc7306/8.2/atomic-target", Must)
)
