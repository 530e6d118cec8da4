//go:build !race

package report

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/rdmap"
)

func TestPageInBrowser(t *testing.T) {
	b := startBrowser(t)
	for _, c := range []struct {
		name, capture string
		test          func(*visit)
	}{
		{"reads", "siw/rping.pcap", joinsReads},
		{"filters", "siw/rping.pcap", filters},
		{"keyboard", "siw/rping.pcap", keyboard},
		{"themes", "siw/rping.pcap", themes},
		{"policy", "siw/rping.pcap", blocksRequests},
		{"terminate", "siw/bad-stag.pcap", leadsToTheCause},
		{"loss", "siw/rping-loss-reorder.pcap", nestsSegments},
		{"connections", "siw/nvme.pcap.gz", switchesConnections},
		{"sctp", "own/sctp.pcapng", func(v *visit) { v.shows(".band-name", "SCTP chunk", "SCTP packet"); drawsEveryRow(v) }},
		{"markers", "own/markers.pcapng", drawsEveryRow},
		{"extensions", "own/extensions.pcapng", drawsEveryRow},
		{"snapped", "siw/rping-snaplen128.pcap", drawsEveryRow},
		{"headless", "rules/rfc5041-4.4-header.pcap", drawsEveryRow},
		{"wrapping", "rules/rfc5041-7.1-offset-wrap.pcap", drawsEveryRow},
		{"refusal", "siw/reject.pcap", drawsEveryRow},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(b.open(t, explained(t, corpus(t, c.capture), defaultLimits), "")) })
	}
	t.Run("summary", func(t *testing.T) { saysWhatIsLeftOut(b.open(t, explained(t, longStory(), small), "#c1-302")) })
	t.Run("markup", func(t *testing.T) { markupStaysText(t, b) })
}

func joinsReads(v *visit) {
	v.shows("h1", "neither end reported an error")
	v.has(3, ".brackets.side-1 path.read")
	v.click("#row-4")
	v.shows("#detail h3", "Read Request")
	v.shows(".rung.partner", "Read Response", "frame 10")
	// The bracket runs from the middle of the one rung to that of the other.
	v.is("true", `((bracket, from, to) => Math.abs(bracket.top - from.top - from.height / 2) < 3 && Math.abs(bracket.bottom - to.top - to.height / 2) < 3)(
		...["path.partner", "#row-4", "#row-5"].map((s) => document.querySelector(s).getBoundingClientRect()))`)
	v.shows(".field", "Read size 64", "It is how many bytes to read.", "RFC 5040 4.4")
	v.shows(".hex .layer-MPA", "00 2e")
	v.click(`.hex [data-start="32"]`)
	v.is("Read size", `document.activeElement.querySelector("strong").textContent`)

	v.click("#detail .aside a")
	v.shows("#detail", "the Read Request in frame 9", "the Read took 1.12 ms", "rdma-ping-0")
	v.has(4, ".region")
	v.click(".strip:has(.fill-write)")
	v.shows("#detail h3", "Write")
	v.has(2, "#throughput .chart .steps")
	v.has(1, "#in-flight .chart .steps")
	v.has(3, "#latency .chart rect")
}

func filters(v *visit) {
	v.has(25, ".rung")
	v.click(`#classes [value="send"]`)
	v.has(13, ".rung")
	v.click("#search")
	v.press("read 0xD674c300")
	v.has(6, ".rung")
	v.shows("#matches", "6 of 25")
	v.shows("#detail h3", "Read Request")
	v.press(" zz")
	v.shows("#ladder", "No message")
	v.click("#clear")
	v.has(25, ".rung")
	v.do(chromedp.Focus(chromedp.CSS("#sender")))
	v.press(kb.ArrowDown)
	v.has(11, ".rung")
	v.has(11, ".rung.from-0")
}

func keyboard(v *visit) {
	for _, step := range [][2]string{{"j", "row-4"}, {"p", "row-5"}, {"kk", "row-3"}, {"/" + kb.Enter + kb.End, "row-25"}, {kb.Home + kb.ArrowDown, "row-2"}} {
		v.press(step[0])
		v.is(step[1], `document.querySelector("[aria-selected=true]").id`)
	}
	v.is("#c1-2", "location.hash")
	v.press("/write")
	v.has(3, ".rung")
	v.press(kb.Escape + kb.Enter + "?")
	v.has(25, ".rung")
	v.has(1, "#help[open]")
	v.click("#close-help")
	v.has(0, "#help[open]")
}

func themes(v *visit) {
	const dark, light, background = "rgb(20, 23, 28)", "rgb(245, 246, 248)", "getComputedStyle(document.body).backgroundColor"
	for _, system := range [][2]string{{"light", light}, {"dark", dark}} {
		v.do(call(emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: system[0]}},
		}))
		v.is(system[1], background)
	}
	v.click("#theme")
	v.is(light, background)
	v.press("t")
	v.is(dark, background)
	v.do(chromedp.EmulateViewport(360, 700))
	v.is("true", "document.documentElement.scrollWidth <= innerWidth")
}

// blocksRequests also shows that the tab hears of errors, on which every other test relies.
func blocksRequests(v *visit) {
	var reached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	v.is("connect-src", `new Promise((done) => {
		const violated = new Promise((heard) => addEventListener("securitypolicyviolation", (e) => heard(e.effectiveDirective)));
		fetch(%q, {mode: "no-cors"}).then(() => done("fetched"), () => done(violated));
	})`, server.URL)
	var logged []string
	if logged, v.requested = v.drain(); reached.Load() || !strings.Contains(strings.Join(logged, " "), "Content Security Policy") {
		v.t.Errorf("the server was reached: %t; the browser logged %q", reached.Load(), logged)
	}
}

func leadsToTheCause(v *visit) {
	v.shows("h1", "unknown or unwritable STag")
	v.shows("h1 abbr[title*='steering tag']", "STag")
	v.shows("#detail h3", "Terminate")
	v.is("false", `document.getElementById("answer").textContent.includes("Read Response")`)
	v.has(1, `.brackets.side-0 path.terminate[data-rows="3 4"]`)
	v.click(".ending a:last-of-type")
	v.shows("#detail", "This one caused the Terminate in frame 9")
	v.has(1, ".bar.fill-refused")
	v.click("#answer .finding a")
	v.shows("#detail .finding", "rfc5040/4.8/terminate-layout")
	v.press("kkf")
	v.shows(".rung.selected", "Terminate")
	v.click("#only-findings")
	v.has(1, ".rung")
	v.click(".ending a:last-of-type")
	v.shows(".rung.selected", "Write")
}

func nestsSegments(v *visit) {
	v.click("#row-5")
	v.shows(".band-name", "1 RDMAP message|22 DDP segments|22 MPA FPDUs|27 TCP segments")
	v.is("true", `document.querySelectorAll(".box.fill-late").length > 0 && document.querySelectorAll(".bar.fill-late").length > 0`)
	v.click(".box.layer-DDP:nth-child(3)")
	v.click("#next-part")
	v.press("]][")
	v.shows("#part-title", "segment 5 of 22")
	v.click("#unfold")
	v.has(91, ".dump .line")
	v.shows(".field", "(good)")
}

func switchesConnections(v *visit) {
	v.click("#more-regions")
	v.has(13, ".region")
	v.click("details:nth-child(2) a")
	v.shows("#ends", ":53670")
	v.shows("#plots h2", "connection 2")
	v.press("c")
	v.shows("#ends", ":52584")
	v.do(chromedp.Focus(chromedp.CSS("#connection")))
	v.press(kb.ArrowDown)
	v.shows("#ends", ":53670")
}

// drawsEveryRow looks for the traces that a missing value leaves in a script's output.
func drawsEveryRow(v *visit) {
	v.is("", `[...document.querySelectorAll(".rung")].filter((rung) => {
		rung.click();
		const drawn = ["detail", "regions", "charts"].map((id) => document.getElementById(id).outerHTML).join();
		return !rung.matches(".selected") || /undefined|NaN|Infinity|\[object/.test(drawn);
	}).map((rung) => rung.id)`)
	v.has(1, ".rung.selected")
}

func saysWhatIsLeftOut(v *visit) {
	v.shows("#left-out", "945 messages of 1,001")
	v.shows(".rung.selected", "violation")
	v.has(4, ".gap")
	v.is("945", `[...document.querySelectorAll(".gap")].reduce((sum, gap) => sum + parseInt(gap.textContent), 0)`)
	v.press("fp")
	v.shows("#detail", "MSN 700", "caused the Terminate")
	v.shows(".region", "A bar stands for 16 segments")
}

func markupStaysText(t *testing.T, b *tab) {
	payloads := []string{
		"</script><script>ran=1</script>", "<img src=x onerror=ran=1>", `"><svg onload=ran=1>`, "<!--<script>", "{{.Script}}${ran=1}",
	}
	var c synth.Capture
	request, reply := synth.Frames(withCRC)
	request.PrivateData, reply.PrivateData = []byte(payloads[0]), []byte(payloads[1])
	conn := c.TCP()
	conn.Handshake()
	conn.Start(request, reply)
	for _, payload := range append(payloads, "\u202e\u2028\x1b[2J\xff\x00") {
		conn.Message(initiator, rdmap.OpSend, []byte(payload))
	}
	// A refusal's private data, and text in place of a Reply, reach the answer as well.
	refused, stray := c.TCP(), c.TCP()
	refused.Handshake()
	reply.Reject = true
	refused.Start(request, reply)
	stray.Handshake()
	stray.Write(initiator, synth.Encode(request))
	stray.Write(responder, []byte(payloads[2]))

	p, err := Read("</title><img src=x onerror=ran=1>\u202e\x1b[31m\xff.pcap", Bytes(c.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	v := b.open(t, p, "#c1-1")
	v.shows("title", `</title><img src=x onerror=ran=1>\u202e\x1b[31m\xff.pcap`)
	v.shows("#file", p.Name)
	v.shows("#answer", payloads[1], "><svg onload")
	for i, payload := range payloads {
		v.click(fmt.Sprintf("#row-%d", i+3))
		v.shows(".field code", fmt.Sprintf("%q", payload))
	}
	drawsEveryRow(v)
	v.has(0, "img, [onload], [onerror]")
	v.has(2, "script")
	v.is("undefined", "typeof ran")
	v.is("false", `/[\u202e\u2028\x1b]/.test(document.body.innerText)`)
}
