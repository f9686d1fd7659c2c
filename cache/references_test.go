package cache_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache"
)

func TestAValueThatLeavesASentenceTakesACopyOfIt(t *testing.T) {
	long := strings.Repeat("and so on ", 30)
	for form, want := range map[string]string{
		"Be brief. Save files in %[1]s and nowhere else. Be kind.": "Save files in %[1]s and nowhere else.",
		"Be brief. Copy from %[1]s/a to %[1]s/b when asked.":       "Copy from %[1]s/a to %[1]s/b when asked.",
		"请简短。把文件放在 %[1]s 里。请礼貌。":                                   "把文件放在 %[1]s 里。",
		"Go " + long + "into %[1]s " + long + "for ever.":          "...on " + long[:150] + "into %[1]s " + long[:79] + "...",
	} {
		var folder string
		sent := lastOf(newGateway(t, cache.Layout{ToolsFirst: true}), func(c *call) []message {
			folder = c.folder()
			return c.between(fmt.Sprintf(form, folder))
		})
		text := sent.Messages[0].Content
		if want = "\n\n" + fmt.Sprintf(want, folder); !strings.HasSuffix(text, want) || !strings.Contains(text, " (see below) ") {
			t.Errorf("the system text ends %q, want %q", text[len(text)-min(len(text), 400):], want)
		}
	}
}

func TestACopiedSentenceLeavesOutValuesThatGoElsewhere(t *testing.T) {
	var clock, folder string
	sent := lastOf(newGateway(t, cache.Layout{ToolsFirst: true}), func(c *call) []message {
		clock, folder = c.clock(), c.folder()
		return c.between("Always work in " + folder + " and stamp each file with " + clock + " when you save it.")
	})
	if text, want := sent.Messages[0].Content, "\n\nAlways work in "+folder+" and stamp each file with ..."; !strings.HasSuffix(text, want) {
		t.Errorf("the system text is %q, want it to end %q", text, want)
	}
	if turn, want := sent.Messages[len(sent.Messages)-1].Content, "\n...and stamp each file with "+clock+" when you save it.\n"; !strings.Contains(turn, want) {
		t.Errorf("the last turn is %q, want %q in it", turn, want)
	}
}
