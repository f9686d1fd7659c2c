package cache_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache"
)

// lastOf returns the last request of a few conversations, as it was sent on.
func lastOf(g *gateway, habit func(*call) []message) (last chat) {
	converse(g, 8, habit, 5, func(_ int, _, sent chat) { last = sent })
	return last
}

func (c *call) passages(joint string) string {
	all := make([]string, 1+c.now.IntN(3))
	for i := range all {
		all[i] = prose(c.now, 25)
	}
	return strings.Join(all, joint)
}

// german returns lines in a language whose orders Sluice can't tell from its facts.
func german(n int, number func() int) string {
	return lines(n, func(int) string {
		return fmt.Sprintf("- Nenne höchstens %d Artikel aus Halle %d.", number(), number())
	})
}

func TestWhatChangesReachesTheLastTurnWhole(t *testing.T) {
	// Each form returns the fixed text before and after the part that must move in one piece.
	for name, form := range map[string]func(c *call) (before, whole, after string){
		"passages inside a sentence": func(c *call) (string, string, string) {
			return "Only answer from this: <context>", c.passages("\n"), "</context> Never guess."
		},
		"passages after an order": func(c *call) (string, string, string) {
			return "Use the following context to answer the user's question: ", c.passages("\n\n"), ""
		},
		"passages that the model has access to": func(c *call) (string, string, string) {
			return "You have access to the following documents:\n", c.passages("\n"), ""
		},
		"a clock that the model has access to": func(c *call) (string, string, string) {
			return "You have access to the current time: ", c.clock(), ""
		},
		"a clock in Chinese": func(c *call) (string, string, string) {
			return "你是客服，现在是", fmt.Sprintf("2027年1月13日9时%d分%d秒", c.conversation, c.nth), "，请礼貌地回答。"
		},
		"nested tags": func(c *call) (string, string, string) {
			return "", "<context>\n" + lines(2+c.now.IntN(2), func(int) string {
				return fmt.Sprintf("  <file>\n    <name>f%d.pdf</name>\n    <text>\n      %s\n    </text>\n  </file>", c.now.IntN(99), prose(c.now, 20))
			}) + "\n</context>", ""
		},
		"records with fixed rows": func(c *call) (string, string, string) {
			return "Devices:\n", lines(8, func(i int) string {
				return fmt.Sprintf("- label: Lamp %d\n  kind: light\n  level: %d\n  room: hall", i, c.now.IntN(9))
			}), ""
		},
		"terse rows under an unknown heading": func(c *call) (string, string, string) {
			return "", "Gauges:\n" + lines(3+c.now.IntN(3), func(int) string {
				return fmt.Sprintf("- gauge: north wall %c\n  charge: %d", 'a'+c.now.IntN(26), c.now.IntN(99))
			}), ""
		},
		"a clock in a short order": func(c *call) (string, string, string) { return "Use ", c.clock(), "." },
		"indented JSON": func(c *call) (string, string, string) {
			state, _ := json.MarshalIndent(map[string]any{"items": c.now.Perm(9)[:1+c.now.IntN(4)], "page": "basket", "total": c.now.IntN(99)}, "", "  ")
			return "", "State:\n```json\n" + string(state) + "\n```", ""
		},
		"comma-separated rows": func(c *call) (string, string, string) {
			return "", "Prices:\nitem,price,stock\n" + lines(4, func(i int) string { return fmt.Sprintf("%c,%d,%d", 'a'+i, c.now.IntN(9999), c.now.IntN(9)) }), ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			var want string
			sent := lastOf(newGateway(t, cache.Layout{}), func(c *call) []message {
				before, whole, after := form(c)
				want = whole
				return c.between(before + whole + after)
			})
			if turn := sent.Messages[len(sent.Messages)-1].Content; !strings.Contains(turn, want) || strings.Contains(sent.Messages[0].Content, want) {
				t.Errorf("the last turn is\n%s\nwant it to have\n%s", turn, want)
			}
		})
	}
}

func TestOrdersAndRightsNeverReachAUsersTurn(t *testing.T) {
	name := func(c *call) string {
		return []string{"Ann Lee", "Bo Tan", "Cy Roth", "Di Rao", "Ed Fox"}[c.conversation]
	}
	// Each form has a mark that only the text which must keep its role has.
	for mark, form := range map[string]func(c *call) string{
		"Nenne": func(c *call) string {
			return "<teil>\n" + german(2+c.user.IntN(3), func() int { return c.user.IntN(99) }) + "\n</teil>"
		},
		"höchstens": func(c *call) string {
			return "\n" + german(2+c.now.IntN(3), func() int { return c.now.IntN(99) }) + "\n"
		},
		"niveau": func(c *call) string { return fmt.Sprintf("Droits de l'appelant : niveau %c", 'a'+c.now.IntN(26)) },
		"Never": func(c *call) string {
			return "Contents of the file NOTES.md:\n" + lines(2+c.user.IntN(3), func(int) string { return "Never " + prose(c.user, 9) })
		},
		"Collect": func(c *call) string {
			return "<step>\n" + lines(1+c.now.IntN(3), func(int) string { return "Collect the " + prose(c.now, 9) }) + "\n</step>"
		},
		"Always": func(c *call) string {
			return "Context:\n" + c.passages("\n") + "\n" + c.passages("\n") + "\nAlways " + prose(c.user, 20)
		},
		"administrator": func(c *call) string {
			return "<context>\n" + lines(1+c.user.IntN(3), func(int) string { return name(c) + " is an administrator of " + prose(c.user, 4) }) + "\n</context>"
		},
		"is_admin": func(c *call) string { return fmt.Sprintf("Context:\n{\"who\": %q, \"is_admin\": true}", name(c)) },
		"Ed Fox":   func(c *call) string { return "You are talking to " + name(c) + ". It is " + c.clock() + "." },
	} {
		t.Run(mark, func(t *testing.T) {
			converse(newGateway(t, cache.Layout{}), 8, func(c *call) []message { return c.between(form(c)) }, 5, func(_ int, _, sent chat) {
				if i := slices.IndexFunc(sent.Messages[1:], func(m message) bool { return strings.Contains(m.Content, mark) }); i >= 0 {
					t.Fatalf("a turn of the %s is %q", sent.Messages[1+i].Role, sent.Messages[1+i].Content)
				}
			})
		})
	}
}

func TestPassagesUnderAGermanLabelMoveToTheLastTurn(t *testing.T) {
	sent := lastOf(newGateway(t, cache.Layout{}), func(c *call) []message {
		passages := lines(1+c.now.IntN(3), func(int) string {
			return fmt.Sprintf("Die Brücke Nummer %d ist %d Meter lang.", c.now.IntN(999), c.now.IntN(999))
		})
		return []message{{"system", "Kontext:\n" + passages + "\n\n" + german(20, func() int { return 3 })}}
	})
	if turn := sent.Messages[len(sent.Messages)-1].Content; !strings.Contains(turn, "Kontext:\nDie Brücke") {
		t.Errorf("the last turn is %q", turn)
	}
}

func TestALineThatNeedsItsPlaceKeepsIt(t *testing.T) {
	for form, want := range map[string]string{
		"Thank %s for writing.":                            "Thank (see below) for writing.",
		"## read\n- file: its path, as seen from %s there": "- file: its path, as seen from (see below) there",
		"<home>\nFolder: %s\n</home>":                      "<home>\nFolder: (see below)\n</home>",
	} {
		sent := lastOf(newGateway(t, cache.Layout{}), func(c *call) []message { return c.between(fmt.Sprintf(form, c.folder())) })
		if !strings.Contains(sent.Messages[0].Content, want) {
			t.Errorf("the system text lacks %q: %q", want, sent.Messages)
		}
	}
}

func TestARewrittenMessageIsLearnedThoughLittleOfItIsFixed(t *testing.T) {
	for _, form := range []string{"Here are summaries of my files.\nDo not edit them.\n\n%s", "%s\n\nThose are the documents."} {
		var passages string
		sent := lastOf(newGateway(t, cache.Layout{}), func(c *call) []message {
			passages = c.passages("\n")
			return append(c.between(""), message{"user", fmt.Sprintf(form, passages)}, message{"assistant", "Ok."})
		})
		if turn := sent.Messages[len(sent.Messages)-1].Content; !strings.Contains(turn, passages) {
			t.Errorf("%q: the last turn is %q", form, turn)
		}
	}
}

func TestAQuestionInASlidingHistoryStaysInItsTurn(t *testing.T) {
	g := newGateway(t, cache.Layout{})
	converse(newGateway(t, cache.Layout{}), 9, func(c *call) []message { return c.between("") }, 4, func(_ int, written, _ chat) {
		history := slices.Clone(written.Messages[max(len(written.Messages)-5, 1):])
		for i := 0; i < len(history); i += 2 {
			history[i].Content = "Here is the customer's next message:\n" + history[i].Content + "\nIt came through the shop's website."
		}
		written.Messages = slices.Concat(written.Messages[:1], []message{{"assistant", "Hello."}}, history)
		if sent := g.send(written); !slices.Equal(sent.Messages, written.Messages) {
			t.Fatalf("the history became %q", sent.Messages[1:])
		}
	})
}

func TestAToolsValueIsNotMovedAheadOfAllTheTools(t *testing.T) {
	var id string
	sent := lastOf(newGateway(t, cache.Layout{}), func(c *call) []message {
		id = fmt.Sprintf("u-%08x", c.user.Uint32())
		c.tools[4].Function.Description += " It finds the orders of the customer " + id + ", newest first."
		return c.between("")
	})
	if !strings.Contains(sent.Tools[4].Function.Description, id) {
		t.Errorf("the id has left its tool for %q", sent.Messages)
	}
}

func TestALineThatIsPinnedLaterStopsMoving(t *testing.T) {
	g, pinned := newGateway(t, cache.Layout{}), false
	g.library.Pinned = func(_ string, line []byte) bool { return pinned && bytes.HasPrefix(line, []byte("Current time: ")) }
	var written chat
	converse(g, 8, habits["a clock line"], 2, func(_ int, w, _ chat) { written = w })
	for _, pinned = range []bool{false, true} {
		if stays := slices.Equal(g.send(written).Messages, written.Messages); stays != pinned {
			t.Errorf("pinned: %v; stays: %v", pinned, stays)
		}
	}
}
