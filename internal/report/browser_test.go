//go:build !race

// The race detector cannot see into the browser, where these tests spend their time.

package report

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/iwarp/iwarp/internal/testenv"
)

// patience only ends a test that hangs.
const patience = 3 * time.Minute

// tab is the one tab of the one browser, with all that its pages have logged and requested.
type tab struct {
	run func(func(context.Context) error) error

	// caughtUp tells that the listener has seen the mark that drain logs.
	caughtUp chan struct{}

	mu                   sync.Mutex
	complaints, requests []string
}

func startBrowser(t *testing.T) *tab {
	t.Helper()
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium", "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)...)
	t.Cleanup(stop)
	browser, quit := chromedp.NewContext(allocator)
	t.Cleanup(quit)
	b := &tab{caughtUp: make(chan struct{}, 1), run: func(action func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(browser, patience)
		defer cancel()
		return action(ctx)
	}}
	if err := chromedp.Listen(browser, b.note); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *tab) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		if e.Type == "count" {
			b.caughtUp <- struct{}{}
			return
		}
		b.complaints = append(b.complaints, fmt.Sprint("console.", e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" || e.Entry.Level == "warning" {
			b.complaints = append(b.complaints, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, "data:") {
			b.requests = append(b.requests, e.Request.URL)
		}
	}
}

// drain gives what has been logged and requested since it was last called. Events come in order,
// but not in step with answers, so it logs a mark and waits for that.
func (v *visit) drain() (complaints, requests []string) {
	v.t.Helper()
	v.eval("console.count()")
	select {
	case <-v.caughtUp:
	case <-time.After(patience):
		v.t.Fatal("the browser's events have stopped")
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	complaints, requests, v.complaints, v.requests = v.complaints, v.requests, nil, nil
	return complaints, requests
}

// visit is a page that a test has open.
type visit struct {
	*tab
	t       *testing.T
	address string
	// requested has the requests that the test itself has drained.
	requested []string
}

// open shows a page. By the test's end, that must have logged nothing and requested only itself.
func (b *tab) open(t *testing.T, p *Page, fragment string) *visit {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.html")
	if err := p.replace(path); err != nil {
		t.Fatal(err)
	}
	v := &visit{tab: b, t: t, address: (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()}
	t.Cleanup(func() {
		if complaints, requests := v.drain(); len(complaints) > 0 || !slices.Equal(append(v.requested, requests...), []string{v.address}) {
			t.Errorf("the page logged %q and requested %q", complaints, requests)
		}
	})
	v.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(v.address+fragment))
	return v
}

func (v *visit) do(steps ...chromedp.Action[chromedp.Void]) {
	v.t.Helper()
	if err := v.run(func(ctx context.Context) error { return chromedp.Do(ctx, steps...) }); err != nil {
		v.t.Fatal(err)
	}
}

// eval gives an expression's value as text, once any promise has settled.
func (v *visit) eval(format string, args ...any) (value string) {
	v.t.Helper()
	expression := "(async () => String(await (" + fmt.Sprintf(format, args...) + ")))()"
	if err := v.run(func(ctx context.Context) (err error) {
		value, err = chromedp.Run(ctx, chromedp.Evaluate[string](expression, chromedp.EvalAwaitPromise))
		return err
	}); err != nil {
		v.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// click uses the mouse, so the element must be in reach. It returns once the page has reacted to
// any change of its address.
func (v *visit) click(selector string) {
	v.t.Helper()
	var x, y float64
	if _, err := fmt.Sscanf(v.eval(`((e) => {
		e.scrollIntoView({block: "center"});
		const link = e.closest("a");
		window.followed = link && link.hash !== location.hash && new Promise((done) => addEventListener("hashchange", done, {once: true}));
		const box = e.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector), "%g,%g", &x, &y); err != nil {
		v.t.Fatal(err)
	}
	v.do(chromedp.MouseClickXY(x, y))
	v.eval("window.followed")
}

// press sends each key's text with its keydown, as a keyboard does, so that the page can cancel it.
func (v *visit) press(keys string) {
	v.t.Helper()
	for _, r := range keys {
		key := kb.Keys[r]
		for _, kind := range []input.DispatchKeyEventType{"keyDown", "keyUp"} {
			v.do(call(input.DispatchKeyEvent, input.DispatchKeyEventParams{
				Type: kind, Key: key.Key, Code: key.Code, Text: key.Text, WindowsVirtualKeyCode: key.Windows,
			}))
		}
	}
}

func call[P, R any](command cdp.Command[P, R], params P) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, command, params)
		return err
	})
}

// shows checks the text of all that a selector matches.
func (v *visit) shows(selector string, phrases ...string) {
	v.t.Helper()
	text := v.eval(`[...document.querySelectorAll(%q)].map((e) => e.textContent).join("|")`, selector)
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			v.t.Errorf("%s lacks %q: %.600s", selector, phrase, text)
		}
	}
}

func (v *visit) has(n int, selector string) {
	v.t.Helper()
	v.is(fmt.Sprint(n), "document.querySelectorAll(%q).length", selector)
}

func (v *visit) is(want, format string, args ...any) {
	v.t.Helper()
	if got := v.eval(format, args...); got != want {
		v.t.Errorf("%s is %q, want %q", fmt.Sprintf(format, args...), got, want)
	}
}
