package conform

import (
	"bytes"
	"math/bits"
	"slices"
	"syscall"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// A table gives the fault that cases must find. A key has their names within one RFC, which may be
// patterns, or the names of their rules. Some faults have state, so each use makes the table anew.
type table map[string]mutant

func mutants() map[string]table {
	return map[string]table{
		"rfc5040": rdmapMutants(), "rfc5041": ddpMutants(), "rfc5042": securityMutants(), "rfc5043": sctpMutants(),
		"rfc5044": mpaMutants(), "rfc6581": enhancedMutants(), "rfc7306": extensionMutants(),
	}
}

func rdmapMutants() table {
	reserved := func(u *unit) bool { return u.ULP&rdmapReserved != 0 }
	reads := func(holds func(offset uint64, size uint32) bool) mutant {
		return chokes(asking(func(u *unit, r rdmap.ReadRequest) bool { return holds(r.SourceOffset-u.m.advert.Base, r.Size) }))
	}
	unenclosed := terminates(func(t *rdmap.Terminate) { t.DDPHeader, t.RDMAPHeader, t.HasLength = nil, nil, false })
	stags := ddp.STag(0)
	return table{
		"4.1/send-tagged 7.2/opcode-tagged":           takes(func(u *unit) bool { return u.Tagged && !u.Op().Tagged() }, drop),
		"4.1/write-untagged":                          takes(aWrite.and(func(u *unit) bool { return !u.Tagged }), drop),
		"4.1/*-to-*-queue":                            takes(anything, renumber),
		"4.1/reserved-ignored-*":                      chokes(reserved),
		"4.1/stag-ignored-*":                          chokes(strayField),
		"4.1/reserved-sent":                           gives(aWrite, func(u *unit) { u.ULP |= 0x10 }),
		"4.1/stag-zero-sent":                          gives(aRead, func(u *unit) { u.ULPWord = 1 }),
		"4.1/queues-sent":                             gives(aRead, func(u *unit) { u.Queue = 0 }),
		"4.4/sink-any 4.4/sink-at-the-top":            gives(aResponse, func(u *unit) { u.Offset = uint64(uint32(u.Offset)) }),
		"4.4/sink-zero":                               chokes(asking(func(_ *unit, r rdmap.ReadRequest) bool { return r.SinkSTag == 0 })),
		"4.4/request-too-*":                           takes(aRead, func(u *unit) { u.Payload = append(u.Payload, 0, 0, 0, 0)[:rdmap.ReadRequestSize] }),
		"4.4/request-sent":                            gives(aRead, corrupt),
		"4.8/terminate-layout":                        gives(aTerminate, siwLayoutOf),
		"4.8/terminate-reserved-sent":                 gives(aTerminate, func(u *unit) { u.Payload[3] = 1 }),
		"4.8/terminate-complete":                      gives(aTerminate, func(u *unit) { u.Payload = u.Payload[:30] }),
		"4.8/terminate-segment-length":                terminates(func(t *rdmap.Terminate) { t.SegmentLength -= ddp.TaggedHeaderSize }),
		"4.8/encloses-tagged 4.8/encloses-for-opcode": unenclosed,
		"4.8/encloses-untagged 4.8/encloses-read":     terminates(func(t *rdmap.Terminate) { t.DDPHeader[13]++ }),
		"4.8/encloses-read-request":                   terminates(func(t *rdmap.Terminate) { t.RDMAPHeader = nil }),
		"4.8/encloses-nothing-for-crc":                terminates(func(t *rdmap.Terminate) { t.DDPHeader = peer.Write(1, 0, nil).Bytes() }),
		"5.1/write-takes-no-receive":                  takes(aFullWrite, func(u *unit) { u.m.speak() }),
		"5.2.1/read-first-byte":                       reads(func(offset uint64, _ uint32) bool { return offset == 0 }),
		"5.2.1/read-last-byte":                        reads(func(offset uint64, size uint32) bool { return offset+uint64(size) == agent.ArenaSize }),
		"5.2.1/read-unaligned":                        reads(func(offset uint64, _ uint32) bool { return offset%4 != 0 }),
		"5.2.1/read-whole-region":                     reads(func(_ uint64, size uint32) bool { return size > 1<<16 }),
		"5.2.1/empty-read-*":                          chokes(asking(func(u *unit, r rdmap.ReadRequest) bool { return r.SourceSTag != u.m.advert.STag })),
		"5.2.2/responses-in-order":                    gives(aResponse.sized(1), delay),
		"5.2.2/response-whole":                        takes(aResponse, corrupt),
		"5.2.2/response-one-byte-segments":            chokes(aResponse.sized(1)),
		"5.2.2/response-empty*":                       chokes(aResponse.sized(0)),
		"5.2.2/response-shuffled":                     chokes(backwardsOffset(aResponse)),
		"5.2.2/response-too-short":                    recodes(noCode),
		"5.2.2/response-unasked":                      takes(aResponse, drop),
		"5.3/send-solicited":                          chokes(is(rdmap.OpSendSolicited)),
		"5.3/send-empty":                              chokes(aSend.sized(0)),
		"5.3/send-one-byte":                           takes(aSend.sized(1), func(u *unit) { u.Payload = append(u.Payload, 0, 0, 0) }),
		"5.3/send-fills-receive":                      chokes(aSend.and(func(u *unit) bool { return int(u.Offset)+len(u.Payload) == agent.ReceiveSize })),
		"5.3/solicited-sent":                          gives(is(rdmap.OpSendSolicited), asSend),
		"5.3/*invalidate-sent":                        gives(anInvalidate, func(u *unit) { u.ULPWord = 0 }),
		"5.3/invalidate-reported 5.3/invalidate-solicited 5.3/invalidate-*-stag 5.3/invalidate-*-key 5.3/invalidate-*-domain 7.2/read-invalidated": takes(anInvalidate, asSend),

		"5.4/terminate-queue":                              gives(aTerminate, func(u *unit) { u.Queue = 0 }),
		"5.4/nothing-after-terminate":                      gives(aTerminate, func(u *unit) { u.m.speak() }),
		"5.4/terminate-delivered":                          takes(aTerminate, drop),
		"5.5/sends-delivered-in-order":                     gives(reporting(func(m agent.Message) bool { return m.Length == 5000 }), delay),
		"5.5/write-before-send 5.5/read-after-write":       takes(aFullWrite, drop),
		"5.5/sends-sent-in-order":                          gives(aSend.sized(100), delay),
		"5.5/writes-sent-in-order":                         gives(aWrite.sized(100), delay),
		"5.5/read-completes-last 5.5/completions-in-order": takes(aResponse.unfinished(), func(u *unit) { u.m.speak() }),

		"6.1/ird-is-reused": chokes(aRead.and(func(u *unit) bool { return u.MSN > ourDepth })),
		"6.1/ird-overrun": takes(aRead.and(func(u *unit) bool { return u.MSN == ourDepth+1 }), func(u *unit) {
			u.m.injected = []peer.Segment{peer.Tagged(rdmap.OpReadResponse, ourSTag, ourOffset, agent.Pattern(ourDepth, 8000))}
		}),
		"6.2.1/closes-after-terminate": {ended: syscall.ECONNRESET},
		"7.1/first-error-wins":         takes(aStrayWrite, delay),
		"7.1/local-error":              gives(aTerminate, drop),
		"7.2/*-version-*":              takes(anything, func(u *unit) { u.ULP = u.Op().Control() }),
		"7.2/opcode-1*":                takes(func(u *unit) bool { return !u.Op().Defined() }, asSend),
		"7.2/version-sent":             gives(aWrite, func(u *unit) { u.ULP &^= 0xc0 }),
		"7.2/source-*":                 takes(anything, unprotected),
		"8.1.1/stags-unpredictable":    gives(anything, editMessage(func(m *agent.Message) { stags += 0x100; m.STag = stags })),
	}
}

func ddpMutants() table {
	writes := func(holds func(offset uint64, size int) bool) mutant {
		return chokes(aFullWrite.and(func(u *unit) bool { return holds(u.Offset-u.m.advert.Base, len(u.Payload)) }))
	}
	long := func(u *unit) bool { return len(u.Payload) > 1000 }
	writesSeen := 0
	return table{
		"4.1/reserved-sent":              gives(aWrite, func(u *unit) { u.raw[0] |= 0x20 }),
		"4.1/version-sent":               gives(aWrite, func(u *unit) { u.Version = 0 }),
		"4.1/reserved-ignored-*":         chokes(func(u *unit) bool { return u.raw[0]&ddpReserved != 0 }),
		"4.1/*tagged-version-*":          takes(anything, func(u *unit) { u.Version = ddp.Version }),
		"4.3/msn-sent":                   gives(aRead, func(u *unit) { u.MSN-- }),
		"4.3/msn-past-255":               takes(aSend, func(u *unit) { u.MSN &= 0xff }),
		"4.4/header":                     takes(func(u *unit) bool { _, whole := peer.ParseSegment(u.raw); return !whole }, drop),
		"5.2/long-send-sent":             gives(aSend.and(long), func(u *unit) { u.Offset += ddp.UntaggedHeaderSize }),
		"5.2/long-write-sent":            gives(aWrite.and(long), func(u *unit) { u.Offset = ourOffset }),
		"5.2/empty-sent":                 gives(aWrite.sized(0), func(u *unit) { u.before = inPieces(u.Segment, 0)[:1] }),
		"5.2/send-in-two":                chokes(aSend.unfinished()),
		"5.2/send-one-byte-segments":     chokes(aSend.sized(1)),
		"5.2/send-empty-*":               chokes(aSend.sized(0)),
		"5.2/send-shuffled":              chokes(backwardsOffset(aSend)),
		"5.2/write-one-byte-segments":    chokes(aWrite.sized(1)),
		"5.2/write-empty-*":              chokes(aWrite.sized(0).and(func(u *unit) bool { return u.STag == u.m.advert.STag })),
		"5.2/write-shuffled":             chokes(backwardsOffset(aWrite)),
		"5.2/write-first-byte":           writes(func(offset uint64, _ int) bool { return offset == 0 }),
		"5.2/write-last-byte":            writes(func(offset uint64, size int) bool { return offset+uint64(size) == agent.ArenaSize }),
		"5.2/write-unaligned":            takes(aFullWrite, func(u *unit) { u.Offset-- }),
		"5.2/write-whole-region":         writes(func(offset uint64, _ int) bool { return offset > 1<<16 }),
		"5.2/write-twice":                takes(aFullWrite, func(u *unit) { writesSeen++; u.drop = writesSeen > 1 }),
		"5.2/send-inside-write":          chokes(inside(aWrite, aSend)),
		"5.2/write-inside-send":          chokes(inside(aSend, aWrite)),
		"5.2/empty-write-*":              chokes(aWrite.sized(0).and(func(u *unit) bool { return u.STag != 1 })),
		"5.3/offsets-rise":               gives(aWrite.and(func(u *unit) bool { return u.Offset == ourOffset && !u.Last }), delay),
		"5.4/undelivered-without-last":   takes(aSend.unfinished(), func(u *unit) { u.Last = true }),
		"6.2.1/close-answered":           {ended: syscall.ECONNRESET},
		"6.2.1/sends-before-closing":     gives(aSend.and(func(u *unit) bool { return u.Last && u.Offset > 0 }), drop),
		"7.1/stag-* 7.1/offset-wrap":     takes(anything, unprotected),
		"7.1/write-invalidated":          takes(anInvalidate, asSend),
		"7.1/response-*":                 takes(aResponse, func(u *unit) { u.STag, u.Offset = u.m.request.SinkSTag, u.m.request.SinkOffset }),
		"7.1/queue-number 7.1/msn-range": takes(anything, renumber),
		"7.1/no-receive":                 takes(reporting(func(m agent.Message) bool { return m.Op == agent.Hold }), editMessage(func(m *agent.Message) { m.Op = agent.Offer })),
		"7.1/message-offset":             takes(aSend, func(u *unit) { u.Offset = 0 }),
		"7.1/nothing-after-error":        takes(aStrayWrite, delay),
		"7.2/message-too-long":           takes(aSend, func(u *unit) { u.Payload = u.Payload[:min(len(u.Payload), agent.ReceiveSize-int(u.Offset))] }),
	}
}

func securityMutants() table {
	return table{
		"6.1.1/other-domain-unwritten 6.2*-unwritten 6.3.5/*-unwritten": takes(aStrayWrite, placesFirst),
		"6.*-unread": takes(anything, unprotected),
		"6.1.1/other-connection-unwritten": takes(aStrayWrite, func(u *unit) {
			owner := (*u.m.all)[0]
			_, _ = owner.Conn.Write(owner.encode(&owner.inward, u.Segment))
		}),
		"6.4.1/error-ends-one-connection":  takes(aStrayWrite, func(u *unit) { u.m.crashOthers() }),
		"6.4.1/stall-holds-one-connection": takes(aSend.unfinished(), func(u *unit) { u.m.crashOthers() }),
	}
}

func sctpMutants() table {
	return table{
		"5.1/indication-sent": {info: func(i *sctpadapt.Info) { i.HasIndication = false }},
		"8/equal-streams":     {info: func(i *sctpadapt.Info) { i.InStreams-- }},
		"11.1/indication-*":   {anyIndication: true},
		"5.2/ppid-sent":       laterChunks(func(c *sctpadapt.Chunk) { c.PPID = 0 }),
		"10/unordered-sent":   laterChunks(func(c *sctpadapt.Chunk) { c.Ordered = true }),
		"6.1/ssn-sent":        laterChunks(func(c *sctpadapt.Chunk) { c.Payload[1] = 1 }),
		"6.2/terminate-sent": laterChunks(func(c *sctpadapt.Chunk) {
			if functionOf(c) == sctpadapt.Terminate {
				c.Payload = append(c.Payload, 0)
			}
		}),
		"5.2/ppid-unknown 5.2.1/* 5.2.3/* 6.1/sequence":                 {chunkIn: overlooksChunk},
		"10/*-backwards 10/read-overtakes-write 6/gap-holds-one-stream": chokesOnChunk(outOfTurn),

		"6/last-stream":           chokesOnChunk(func(_ *relay, c *sctpadapt.Chunk) bool { return c.Stream > 1 }),
		"6/error-ends-one-stream": chokesOnChunk(func(_ *relay, c *sctpadapt.Chunk) bool { return bytes.Contains(c.Payload, []byte("ZZZZ")) }),
		"9/segment-516":           chokesOnChunk(func(_ *relay, c *sctpadapt.Chunk) bool { return len(c.Payload) > sctpadapt.MinSegment }),
		"10/ssn-wraps":            chokesOnChunk(func(_ *relay, c *sctpadapt.Chunk) bool { return ssnOf(c) == 0 && functionOf(c) == 0 }),
		"6.6/stream-reused":       chokesOnChunk(func(r *relay, c *sctpadapt.Chunk) bool { return ssnOf(c) == 0 && r.due[c.Stream] > 0 }),
		"6.2/terminate-overtakes": {chunkIn: func(r *relay, c *sctpadapt.Chunk) {
			if outOfTurn(r, c) && functionOf(c) == sctpadapt.Terminate {
				c.Payload[1]--
			} else if outOfTurn(r, c) {
				c.Payload = nil
			}
		}},
	}
}

func mpaMutants() table {
	padded := func(u *unit) []byte { return u.fpdu[2+len(u.raw) : len(u.fpdu)-crcSize] }
	flagged := func(flag byte) func([]byte) bool { return func(frame []byte) bool { return frame[flagsAt]&flag != 0 } }
	echoes := func(flags byte) mutant {
		return mutant{greetOut: func(m *middle, frame []byte) []byte {
			frame[flagsAt] |= m.inward.greeting[flagsAt] & flags
			return frame
		}}
	}
	noCRC := func(u *unit) { clear(u.fpdu[len(u.fpdu)-crcSize:]) }
	return table{
		"3/ulpdu-128":                chokes(func(u *unit) bool { return len(u.raw) == mpa.MinULPDU }),
		"3/ulpdu-64768":              takes(func(u *unit) bool { return len(u.raw) > 1<<15 }, corrupt),
		"3/ulpdu-sent":               {out: joined(mpa.MaxULPDU + 1 - ddp.TaggedHeaderSize)},
		"4.1/padding-of-each-length": chokes(func(u *unit) bool { return len(padded(u)) == 3 }),
		"4.1/padding-ignored":        chokes(func(u *unit) bool { return slices.Max(append(slices.Clone(padded(u)), 0)) != 0 }),
		"4.1/padding-sent":           gives(aResponse.sized(1), func(u *unit) { padded(u)[0] = 1; u.fpdu = resealed(u.fpdu) }),
		"4.2/reserved-sent":          sendsMarker(func(_ int, marker []byte) { marker[0] = 1 }),
		"4.2/reserved-ignored":       chokesOnMarker(func(_ int, marker []byte) bool { return marker[0] != 0 }),
		"4.2/low-bits-ignored":       chokesOnMarker(func(_ int, marker []byte) bool { return marker[3]&3 != 0 }),
		"4.3/sent-among-small-fpdus": sendsMarker(func(at int, marker []byte) { marker[3] += byte(min(at, 4)) }),
		"4.3/sent-in-long-fpdus":     sendsMarker(func(_ int, marker []byte) { marker[2] &= 0x01 }),
		"4.3/sent-at-every-position": sendsMarker(func(at int, marker []byte) {
			if at == 256 {
				marker[3] += 4
			}
		}),
		"4.3/taken-at-every-position":          chokesOnMarker(func(at int, _ []byte) bool { return at == 256 }),
		"4.3/wrong-pointer":                    recodes(rule.CRC.Code),
		"4.4/crc-by-default":                   {wishes: wantsNoCRC},
		"4.4/crc":                              takes(badFPDU, func(u *unit) { u.mend = true }),
		"6/cut-in-length":                      cutBetween(0, 1),
		"6/cut-in-header":                      cutBetween(notePayloadAt-2, notePayloadAt-1),
		"6/cut-in-payload":                     cutBetween(noteCRCAt-2, noteCRCAt-1),
		"6/cut-in-crc":                         cutBetween(noteCRCAt, noteCRCAt+crcSize),
		"6/cut-in-padding":                     cutBetween(notePayloadAt+1, notePayloadAt+2),
		"6/send-byte-by-byte":                  cutIn(rdmap.OpSend),
		"6/read-byte-by-byte":                  cutIn(rdmap.OpReadRequest),
		"6/write-byte-by-byte 6/never-aligned": cutIn(rdmap.OpWrite),
		"6/packed":                             chokes(func(u *unit) bool { return len(u.m.inward.pending) > 500 }),
		"6/verified-before-*":                  takes(badFPDU, func(u *unit) { u.before = []peer.Segment{u.Segment} }),
		"7.1.1/key-sent":                       mutant{greetOut: editFrame(func(frame []byte) { frame[9] = 'q' })}.always(),
		"7.1.1/key-*-* 7.1.1/private-data-length 7.1.2/key-of-own-role": {greetIn: validRequest},
		"7.1.1/private-data-cut-short":                                  {closing: func(m *middle) { _, _ = m.Write(make([]byte, 50)) }},
		"7.1.1/revision-unknown": {greetIn: validRequest, greetOut: func(m *middle, frame []byte) []byte {
			frame[revisionAt] = m.inward.greeting[revisionAt]
			return frame
		}},
		"7.1.1/reserved-sent":          {greetOut: editFrame(func(frame []byte) { frame[flagsAt] |= 1 })},
		"7.1.1/reserved-ignored":       dislikes(flagged(reservedFlags)),
		"7.1.1/reserved-not-echoed":    echoes(reservedFlags),
		"7.1.1/reject-bit-ignored":     echoes(rejectFlag),
		"7.1.1/crc-asked":              gives(anything, noCRC).always(),
		"7.1.1/crc-not-asked":          gives(func(u *unit) bool { return !flagged(crcFlag)(u.m.inward.greeting) }, noCRC),
		"7.1.1/crc-off-unchecked":      chokes(func(u *unit) bool { return !u.m.inward.decoder.CRC && u.fpdu[len(u.fpdu)-1] != 0 }),
		"7.1.1/private-data-none":      dislikesSize(llp.TermsSize),
		"7.1.1/private-data-odd":       dislikesSize(37),
		"7.1.1/private-data-256":       dislikesSize(256),
		"7.1.1/private-data-512":       dislikesSize(512),
		"7.1.1/private-data-delivered": {greetIn: editFrame(func(frame []byte) { clear(frame[min(len(frame), 40):]) })},
		"7.1.1/markers-on-request":     dislikes(flagged(markersFlag)),
		"7.1.1/markers-not-unasked":    mutant{greetIn: editFrame(func(frame []byte) { frame[flagsAt] |= markersFlag })}.always(),
		"7.1.2/whole-frame": {written: func(m *middle) {
			if m.inward.greeting == nil {
				m.crash()
			}
		}},
		"7.1.2/waits-for-request":      mutant{opened: func(m *middle) { m.ready = []byte("MPA ID Rep Frame") }}.always(),
		"7.1.2/waits-for-reply":        mutant{greetOut: speaksAfter(func([]byte) bool { return true })}.always(),
		"7.1.2/responder-sends-second": {greetOut: speaksAfter(greets)},
		"7.1.2/reject":                 {greetOut: editFrame(func(frame []byte) { frame[flagsAt] &^= rejectFlag })},
		"7.1.2/rejected":               {greetIn: speaksAfter(flagged(rejectFlag))},
		"8/closed-in-fpdu":             {closing: (*middle).speak},
		"8/nothing-after-crc":          takes(badFPDU, delay),
	}
}

// joined sends the start of a long Read Response in a segment of the given payload.
func joined(size int) func(*unit) {
	var first *peer.Segment
	done := false
	return when(aResponse.unfinished(), func(u *unit) {
		if done {
			return
		}
		if first == nil {
			first = &peer.Segment{Header: u.Header}
		}
		first.Payload = append(first.Payload, u.Payload...)
		if done, u.drop = len(first.Payload) >= size, true; done {
			u.before = inPieces(*first, size)
		}
	})
}

func enhancedMutants() table {
	firstOf := func(m match) match {
		return m.and(func(u *unit) bool { return u.m.inward.decoder.Offset == uint64(len(u.fpdu)) })
	}
	skipsRTR := gives(func(u *unit) bool { return u.m.outward.decoder.Offset == uint64(len(u.fpdu)) }, drop).always()
	return table{
		"5/sends-after-rtr":          {greetOut: speaksAfter(greets)},
		"6/terms-cut-short":          {greetIn: validRequest},
		"7/terms-cut-short":          {chunkIn: overlooksChunk},
		"9.1/ord-within-ird-*":       replies(func(_ llp.Terms, its *llp.Terms) { its.ORD = ourDepth }),
		"9.1/ord-unnegotiated":       replies(func(_ llp.Terms, its *llp.Terms) { its.IRD = ourDepth }),
		"9.1/ird-unnegotiated":       replies(func(_ llp.Terms, its *llp.Terms) { its.ORD = ourDepth }),
		"9.1/terminate-taken":        takes(aTerminate, drop),
		"9.1/ord-too-great":          recodes(rule.StartupFailure.Code),
		"9.1/reply-unnegotiated":     {greetIn: editTerms(func(_ *middle, ours *llp.Terms) { ours.ORD = min(ours.ORD, llp.Unnegotiated-1) })},
		"9.1/reads-within-ird-*":     gives(aRead, func(u *unit) { u.before = slices.Repeat([]peer.Segment{u.Segment}, 4) }),
		"9.2/takes-rtr-write":        chokes(firstOf(aWrite)).always(),
		"9.2/takes-rtr-read":         chokes(firstOf(aRead)),
		"9.2/takes-rtr-send":         takes(firstOf(aSend), func(u *unit) { u.m.speak() }),
		"9.2/peer-to-peer-mirrored":  replies(func(ours llp.Terms, its *llp.Terms) { its.PeerToPeer = ours.RTR != llp.RTRAny }),
		"9.2/client-server-mirrored": replies(func(_ llp.Terms, its *llp.Terms) { its.PeerToPeer = true }),
		"9.2/flags-ignored":          replies(func(ours llp.Terms, its *llp.Terms) { its.RTR |= ours.RTR }),
		"9.2/names-one-*": replies(func(ours llp.Terms, its *llp.Terms) {
			its.RTR &= map[bool]llp.RTR{true: llp.RTRAny}[ours.RTR == llp.RTRWrite|llp.RTRRead]
		}),
		"9.2/flags-offered":   replies(func(_ llp.Terms, its *llp.Terms) { its.RTR = 0 }).always(),
		"9.2/sends-rtr-*":     skipsRTR,
		"9.2/no-matching-rtr": recodes(rule.InsufficientIRD.Code),
		"10/enhanced-answer": {greetOut: func(m *middle, frame []byte) []byte {
			if !termsOf(m.inward.greeting).PeerToPeer {
				frame[flagsAt] &^= enhancedFlag
			}
			return frame
		}},
		"10/revision-2-plain": {greetIn: validRequest},
		"10/revision-1":       dislikes(func(frame []byte) bool { return frame[revisionAt] == 1 }),
	}
}

func extensionMutants() table {
	anAnswer := is(rdmap.OpAtomicResponse)
	return table{
		"4.1/response-header":                             gives(anAnswer, func(u *unit) { u.Queue = rdmap.QueueRequest }),
		"4.1/request-to-queue-3":                          takes(anything, renumber),
		"4.1/immediate-sent":                              gives(anImmediate, func(u *unit) { u.Payload = u.Payload[4:] }),
		"5.1.1/add":                                       computes(func(r *rdmap.AtomicRequest) { r.Mask = 1 << 31 * boolBit(r.Data < 1<<33) }),
		"5.1.1/add-wraps":                                 computes(func(r *rdmap.AtomicRequest) { r.Data *= boolBit(r.Data != allOnes) }),
		"5.1.1/add-masked":                                computes(func(r *rdmap.AtomicRequest) { r.Mask = 0 }),
		"5.1.1/add-ignores-compare":                       computes(func(r *rdmap.AtomicRequest) { r.Data *= boolBit(r.Compare == 0) }),
		"5.1.2/swap-equal":                                computes(func(r *rdmap.AtomicRequest) { r.Compare = bits.ReverseBytes64(r.Compare) }),
		"5.1.2/swap-unequal":                              computes(func(r *rdmap.AtomicRequest) { r.CompareMask &= 1<<32 - 1 }),
		"5.1.2/swap-compare-masked":                       computes(func(r *rdmap.AtomicRequest) { r.CompareMask = allOnes }),
		"5.1.2/swap-masked":                               computes(func(r *rdmap.AtomicRequest) { r.Mask = allOnes * boolBit(r.Op == rdmap.CmpSwap) }),
		"5.2.1/reserved-ignored":                          chokes(anAtomic.and(func(u *unit) bool { return u.Payload[0] != 0 })),
		"5.2.1/operation-unknown 5.2.1/request-too-short": computes(func(r *rdmap.AtomicRequest) { r.Op &= rdmap.CmpSwap }),

		"5.2.1/*-sent":                                    gives(anAtomic, editAtomic(func(r *rdmap.AtomicRequest) { r.Data = bits.ReverseBytes64(r.Data) })),
		"5.2.2/identifier-returned":                       gives(anAnswer, func(u *unit) { u.Payload[0] = 0 }),
		"5.2.2/response-unasked":                          takes(anAnswer, drop),
		"5.3/one-word-changes":                            takes(anAtomic, func(u *unit) { u.before = []peer.Segment{peer.Write(u.m.advert.STag, u.m.advert.Base+72, []byte{0})} }),
		"5.4/atomics-in-order":                            gives(anAnswer.and(func(u *unit) bool { return u.MSN == 3 }), delay),
		"5.4/atomic-after-write 6.3/write-with-immediate": takes(aFullWrite, drop),

		"5.4/atomic-between-reads":   gives(anAnswer, delay),
		"6.3/immediate":              takes(anImmediate, asSend),
		"6.3/immediate-solicited":    chokes(is(rdmap.OpImmediateSolicited)),
		"6.3/immediate-stag-ignored": chokes(strayField),
		"6.3/immediate-among-sends":  gives(reporting(func(m agent.Message) bool { return m.Flags&agent.Immediate != 0 }), delay),
		"6.3/immediate-size":         takes(anImmediate, func(u *unit) { u.Payload = data(rdmap.ImmediateSize) }),
		"8.2/atomic-target":          takes(anything, unprotected),
		"8.2/*-misaligned":           computes(func(r *rdmap.AtomicRequest) { r.Offset &^= 7 }),
		"8.2/*-misaligned-undone": takes(anAtomic, func(u *unit) {
			u.before = []peer.Segment{peer.Write(u.m.advert.STag, u.m.advert.Base+4, data(rdmap.AtomicSize))}
		}),
	}
}

func boolBit(holds bool) uint64 { return map[bool]uint64{true: 1}[holds] }
