package cache_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	breakpoint     = `"cache_control":{"type":"ephemeral"}`
	signedThinking = `{"type":"thinking","thinking":"So <system_context> it is.","signature":"c2lnbmVk"}`
)

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// agentRequest writes one turn of an agent in a dialect. How it is written follows from the application's seed.
func agentRequest(dialect *wire.Dialect, application uint64, conversation, turn int) (body string, values []string) {
	app := rand.New(rand.NewPCG(application, 0))
	folder, clock := fmt.Sprintf("/home/dev%d/work", conversation), fmt.Sprintf("2027-01-13T09:%02d:%02dZ", conversation, turn)
	texts := []string{
		lines(8, func(int) string { return prose(app, 15) }),
		"You keep notes in " + folder + " and nowhere else. " + prose(app, 40),
		"Current time: " + clock,
		lines(8, func(int) string { return prose(app, 15) }),
	}
	app.Shuffle(len(texts), func(i, j int) { texts[i], texts[j] = texts[j], texts[i] })
	partType := map[bool]string{true: "input_text", false: "text"}[dialect == wire.Responses]
	content := func(texts ...string) string {
		if app.IntN(2) == 0 {
			return quoted(strings.Join(texts, "\n"))
		}
		var parts []string
		for _, text := range texts {
			marker := map[bool]string{true: "," + breakpoint}[app.IntN(3) == 0]
			parts = append(parts, fmt.Sprintf(`{"type":%q,"text":%s%s}`, partType, quoted(text), marker))
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	say := func(role, content string) string { return fmt.Sprintf(`{"role":%q,"content":%s}`, role, content) }

	var messages, members []string
	switch {
	case dialect == wire.Messages:
		members = append(members, `"system":`+content(texts...))
	case dialect == wire.Responses && app.IntN(2) == 0:
		members = append(members, `"instructions":`+quoted(strings.Join(texts, "\n")))
	default:
		messages = append(messages, say("system", content(texts[0])), say("developer", content(texts[1:3]...)), say("system", content(texts[3])))
	}
	if app.IntN(2) == 0 {
		members = append(members, `"tools":[{"name":"run","description":`+quoted("Temporary files go in "+folder+"/tmp for now. "+prose(app, 30))+`}]`)
	}
	messages = append(messages, say("user", content(fmt.Sprint("Question ", conversation, "?"))))
	if app.IntN(2) == 0 {
		messages = append(messages, say("system", content("Folder: "+folder, lines(20, func(int) string { return prose(app, 15) }))))
	}
	usesTools := app.IntN(2) == 0
	for i := range turn {
		answer := fmt.Sprintf(`[%s,{"type":"text","text":"Answer %d of %d."}]`, signedThinking, i, conversation)
		next := say("user", fmt.Sprintf(`"And %d?"`, i))
		if usesTools {
			next = say("user", `[{"type":"tool_result","tool_use_id":"t","content":"Done."}]`)
		}
		messages = append(messages, say("assistant", answer), next)
	}
	list := map[bool]string{true: "input", false: "messages"}[dialect == wire.Responses]
	members = append(members, fmt.Sprintf(`"model":"m",%q:[%s]`, list, strings.Join(messages, ", ")))
	return "{" + strings.Join(members, ",") + "}", []string{folder, clock}
}

func TestRewritingKeepsWhatEachDialectNeeds(t *testing.T) {
	for _, dialect := range []*wire.Dialect{wire.Chat, wire.Responses, wire.Messages} {
		for application := range uint64(18) {
			layout := cache.Layout{ToolsFirst: application%3 == 1, SystemInPlace: application%3 == 2}
			g, rewritten := newGateway(t, layout), false
			for conversation := range 6 {
				for turn := range 3 {
					body, values := agentRequest(dialect, application, conversation, turn)
					sent := string(g.sendBody(dialect, []byte(body)))
					rewritten = sent != body
					for _, kept := range append(values, breakpoint, signedThinking, "Question", "café") {
						if strings.Count(sent, kept) != strings.Count(body, kept) {
							t.Fatalf("%s, application %d: %q is not kept in\n%s\nwhich became\n%s", dialect.Name, application, kept, body, sent)
						}
					}
					if strings.Contains(sent, `"},{"type":"tool_result"`) || strings.Contains(sent, `"text":""`) || strings.Contains(sent, `"content":""`) {
						t.Fatalf("%s, application %d: a provider would refuse\n%s", dialect.Name, application, sent)
					}
					if conversation == 5 && !bytes.Equal(g.sendBody(dialect, []byte(body)), []byte(sent)) {
						t.Fatalf("%s, application %d: one turn is rewritten in two ways", dialect.Name, application)
					}
				}
			}
			if !rewritten {
				t.Errorf("%s, application %d: nothing was learned", dialect.Name, application)
			}
		}
	}
}

// FuzzTemplates learns from four texts, and rewrites a fifth.
func FuzzTemplates(f *testing.F) {
	f.Add("Be brief.\nTime: ", "10:00", "\nBe kind, and keep to the subject of the shop and its goods, whatever the customer asks.", "a\\n\"<system_context>\n")
	f.Add("<docs>\n", "one\ntwo \\", "\n</docs>\nAnswer from the documents above, and say so when they do not have the answer.", "")
	f.Fuzz(func(t *testing.T, before, value, after, last string) {
		g := newGateway(t, cache.Layout{})
		for i, value := range []string{value + "1", value + "22", "3" + value, value + "\n4", value + "5", last} {
			system := before + value + after
			written := chat{Model: "m", Tools: []tool{toolNamed("t", system)}, Messages: []message{{"system", system}, {"user", fmt.Sprint(system, i)}}}
			sent := g.send(written) // which checks that the JSON is valid
			if asked, has := written.render(cache.Layout{}), sent.render(cache.Layout{}); strings.Count(has, "q") < strings.Count(asked, "q") {
				t.Fatalf("%q became %q", asked, has)
			}
		}
	})
}

// BenchmarkTemplates standardises a system text with a clock in it, at two sizes. Compare the
// cases of one size, and each case's two sizes.
func BenchmarkTemplates(b *testing.B) {
	for _, kilobytes := range []int{48, 480} {
		app := rand.New(rand.NewPCG(1, 0))
		text := lines(kilobytes*1024/150, func(int) string { return prose(app, 22) })
		request := func(n int) chat {
			return chat{Model: "m", Messages: []message{{"system", fmt.Sprintf("Be brief.\nCurrent time: 10:%02d\n%s", n, text)}, {"user", "Hello"}}}
		}
		g := newGateway(b, cache.Layout{})
		for n := range 5 {
			g.send(request(n))
		}
		body, _ := json.Marshal(request(9))
		for _, c := range []struct {
			name      string
			mode      config.StandardizeMode
			templates *learned.Team
		}{
			{"no templates", config.StandardizeAuto, nil},
			{"matched", config.StandardizeSafe, g.library.Team("a")},
			{"applied", config.StandardizeAuto, g.library.Team("a")},
		} {
			b.Run(fmt.Sprintf("%d KB/%s", kilobytes, c.name), func(b *testing.B) {
				var r wire.Request
				plan := cache.Plan{Standardize: config.Standardize{Mode: c.mode}, Templates: c.templates, Time: time.Now()}
				for b.Loop() {
					if err := r.Scan(wire.Chat, body); err != nil {
						b.Fatal(err)
					}
					g.standardizer.Standardize(&r, &plan)
				}
				if c.templates != nil && len(plan.Matched) != 1 {
					b.Fatal("the text has no template")
				}
			})
		}
	}
}

func TestOddRequestsAreRewrittenToValidOnes(t *testing.T) {
	fixed := strings.Repeat("Be kind to each customer. ", 30)
	search := func(n int) string {
		return fmt.Sprintf(`"tools":[{"name":"search","description":"Search the orders of customer u-%d00, newest first. %s"}]`, n, fixed)
	}
	system := func(n int) string {
		return fmt.Sprintf(`{"role":"system","content":"Folder: /home/dev%d\n%s"}`, n, fixed)
	}
	const question = `{"role":"user","content":"Why?"}`
	for name, members := range map[string]func(n int) string{
		"a tool's value and no system message": func(n int) string { return search(n) + `,"messages":[` + question + `]` },
		"a null system message": func(n int) string {
			return `"messages":[` + system(n) + `,{"role":"system","content":null},` + question + `]`
		},
		"a system message with no content": func(n int) string { return `"messages":[` + system(n) + `,{"role":"system"},` + question + `]` },
		"a long run of punctuation": func(n int) string {
			return fmt.Sprintf(`"messages":[{"role":"system","content":"%d %s"},%s]`, n, strings.Repeat("~", 100_000), question)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGateway(t, cache.Layout{})
			for n := range 5 {
				body := `{"model":"m",` + members(n) + "}"
				sent := string(g.sendBody(wire.Chat, []byte(body))) // which checks that the JSON is valid
				for _, kept := range []string{"/home/dev", "customer u-", `"content":null`, "~"} {
					if strings.Count(sent, kept) != strings.Count(body, kept) {
						t.Fatalf("%q is not kept in\n%.300s\nwhich became\n%.300s", kept, body, sent)
					}
				}
			}
		})
	}
}

func TestAValueOnTheQuestionsLineLeavesTheQuestionWhole(t *testing.T) {
	g, fixed := newGateway(t, cache.Layout{}), strings.Repeat("Be kind to each customer. ", 50)
	var sent chat
	for n := range 6 {
		text := fmt.Sprintf("Folder: /home/dev%d\n%s\nAt 2027-01-13 09:0%d came this. %sAsked: %s", n, fixed, n, fixed, strings.Repeat("é", n+1))
		sent = g.send(chat{Model: "m", Messages: []message{{"user", text}}})
	}
	if text := sent.Messages[0].Content; !strings.HasPrefix(text, fixed) || !strings.Contains(text, "</context>\n\nAt (see below)") || !strings.HasSuffix(text, "Asked: éééééé") {
		t.Errorf("the message became %q", text)
	}
}

func TestANameThatHasNotChangedYetIsNotStored(t *testing.T) {
	g := newGateway(t, cache.Layout{})
	converse(g, 7, func(c *call) []message { return c.between("user alice logged in at " + c.clock()) }, 1, func(int, chat, chat) {})
	if stored, _ := json.Marshal(g.library.Templates()); !bytes.Contains(stored, []byte("logged in at")) || bytes.Contains(stored, []byte("alice")) {
		t.Errorf("stored %s", stored)
	}
}
