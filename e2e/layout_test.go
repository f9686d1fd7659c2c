//go:build unix

package e2e

import (
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
)

func TestProbingTheChatTemplatesOfLlamaCpp(t *testing.T) {
	for file, want := range map[string]struct {
		layout status.Layout
		says   string
	}{
		"in-place":    {status.Layout{SystemInPlace: true}, "puts tools after the system text, and keeps a later system message in place"},
		"tools-first": {status.Layout{ToolsFirst: true, SystemInPlace: true}, "puts tools before the system text, and keeps a later system message in place"},
		"refused":     {status.Layout{ToolsFirst: true}, "puts tools before the system text, and refuses a later system message"},
		"dropped":     {status.Layout{}, "puts tools after the system text, and drops a later system message"},
	} {
		t.Run(file, func(t *testing.T) {
			e := startEngine(t, llamaCpp, "--chat-template-file", "testdata/chat-templates/"+file+".jinja")
			site := newSite(t, "models: {chat: {backends: [{url: %q}]}}", e.url)
			g := site.serve()
			g.waitForStatus("it is probed", func(s status.Status) bool { return s.Models[0].Backends[0].ChatTemplate != nil })
			if got := g.state().Models[0].Layout; got != want.layout {
				t.Errorf("the layout is %+v, want %+v", got, want.layout)
			}
			wantText(t, g.status(), want.says)
			if n := e.metric(t, e.tokensMade); n != 0 {
				t.Errorf("the probe made the engine take %v steps", n)
			}
			wantText(t, sluice(t, "check", "--probe", "--config", site.config), want.says)
		})
	}
}
