//go:build unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browser is a tab of a real Chromium. A script's error, or anything that the content policy blocks, fails the test.
type browser struct {
	t         *testing.T
	ctx       context.Context
	downloads string
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("chromium is not on PATH")
	}
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it will not start otherwise
	}
	b := &browser{t: t, downloads: t.TempDir()}
	var mu sync.Mutex
	var complaints []string
	allocator, quit := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			complaints = append(complaints, e.ExceptionDetails.Text)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				complaints = append(complaints, e.Entry.Text)
			}
		}
	}))
	b.ctx = ctx
	t.Cleanup(func() {
		closeTab()
		quit()
		mu.Lock()
		defer mu.Unlock()
		if len(complaints) > 0 {
			t.Errorf("the browser complained: %q", complaints)
		}
	})
	// The first action starts the browser, which lives as long as that action's context.
	if err := chromedp.Do(ctx, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
			Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: b.downloads,
		})
		return err
	})); err != nil {
		t.Fatal(err)
	}
	return b
}

// in returns the same tab for a subtest.
func (b *browser) in(t *testing.T) *browser { return &browser{t, b.ctx, b.downloads} }

type step = chromedp.Action[chromedp.Void]

func (b *browser) do(steps ...step) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v, on a page that says:\n%s", err, b.text("body"))
	}
}

// arrive does something that loads a page, and returns its status.
func (b *browser) arrive(steps ...step) int {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, steps...)
	if err != nil {
		b.t.Fatalf("%v, on a page that says:\n%s", err, b.text("body"))
	}
	return int(response.Status)
}

// follow clicks the link or the button with this text, in a part of the page.
func (b *browser) follow(part, text string) int {
	b.t.Helper()
	return b.arrive(chromedp.Click(fmt.Sprintf(`//*[@id=%q]//*[self::a or self::button][normalize-space()=%q]`, part, text)))
}

// pressInRow clicks a button in the row of a part's table that has a cell with some text.
func (b *browser) pressInRow(part, cell, button string) {
	b.t.Helper()
	b.arrive(chromedp.Click(fmt.Sprintf(`//*[@id=%q]//tr[td[normalize-space()=%q]]//button[normalize-space()=%q]`, part, cell, button)))
}

// fill takes a form's fields as name, value, name, value.
func (b *browser) fill(form string, fields ...string) {
	b.t.Helper()
	for field := range slices.Chunk(fields, 2) {
		evaluate[string](b, `document.querySelector(%q).value = %q`, form+" [name="+field[0]+"]:not([type=hidden])", field[1])
	}
	b.wantValues(form, fields...)
}

func (b *browser) wantValues(form string, fields ...string) {
	b.t.Helper()
	for field := range slices.Chunk(fields, 2) {
		if got := evaluate[string](b, `document.querySelector(%q).value`, form+" [name="+field[0]+"]:not([type=hidden])"); got != field[1] {
			b.t.Fatalf("in %s, %s is %q, want %q", form, field[0], got, field[1])
		}
	}
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(%q).length`, selector)
}

func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// text is that of the first match, as it is shown, with single spaces.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, `document.querySelector(%q)?.innerText ?? ""`, selector)), " ")
}

func (b *browser) wantText(selector string, wants ...string) {
	b.t.Helper()
	got := b.text(selector)
	for _, want := range wants {
		if !strings.Contains(got, want) {
			b.t.Fatalf("%s lacks %q. It says: %s", selector, want, got)
		}
	}
}

func (b *browser) wantNoText(selector string, unwanted ...string) {
	b.t.Helper()
	got := b.text(selector)
	if got == "" || slices.ContainsFunc(unwanted, func(text string) bool { return strings.Contains(got, text) }) {
		b.t.Fatalf("%s should be there, with none of %q. It says: %s", selector, unwanted, got)
	}
}

// download clicks a link, and returns the file's name and contents.
func (b *browser) download(selector string) (name, contents string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
	var files []string
	eventually(b.t, "the download is whole", func() bool {
		files, _ = filepath.Glob(filepath.Join(b.downloads, "*.csv"))
		return len(files) > 0
	})
	text, err := os.ReadFile(files[0])
	if err = errors.Join(err, os.Remove(files[0])); err != nil {
		b.t.Fatal(err)
	}
	return filepath.Base(files[0]), string(text)
}
