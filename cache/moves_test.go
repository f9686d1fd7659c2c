package cache_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache"
)

func TestAConversationsValuesGoAfterTheFixedTextOfItsFirstMessages(t *testing.T) {
	const lastFixed = "That is all the fixed text."
	for name, habit := range map[string]func(c *call) []message{
		"worked examples": func(c *call) []message {
			return append(c.between("Working directory: "+c.folder()),
				message{"user", c.head}, message{"assistant", c.tail}, message{"user", "Another."}, message{"assistant", lastFixed})
		},
		"a message with values of its own": func(c *call) []message {
			return append(c.between("Working directory: "+c.folder()),
				message{"user", fmt.Sprintf("Notes are in: /srv/notes/%d\n%s\n%s", c.conversation, c.tail, lastFixed)})
		},
	} {
		for layoutName, layout := range layouts {
			t.Run(name+", "+layoutName, func(t *testing.T) {
				var shared []string
				converse(newGateway(t, layout), 3, habit, 7, func(n int, _, sent chat) {
					if n < 5 {
						return
					}
					fixed, rest, _ := strings.Cut(sent.render(layout), lastFixed)
					if shared = append(shared, fixed); fixed != shared[0] || !strings.Contains(rest, "Working directory: /") {
						t.Fatalf("conversation %d has a start of its own, or has lost its folder: %q", n, sent.Messages)
					}
				})
			})
		}
	}
}

// Each of these places was chosen by a real model's answers.
func TestWhereEachKindOfValueGoesIfALaterSystemMessageIsKept(t *testing.T) {
	const usage = "Answer from the documents, and name the one that you used."
	var clock, folder, passages string
	sent := lastOf(newGateway(t, cache.Layout{SystemInPlace: true}), func(c *call) []message {
		clock, folder, passages = c.clock(), c.folder(), "<documents>\n"+c.passages("\n")+"\n</documents>"
		return []message{{"system", strings.Join([]string{
			"You help in a shop. Be brief.", "Current time: " + clock, c.head, "Working directory: " + folder, c.tail,
			fmt.Sprint("Customer id: C-", 1000+c.conversation), c.head, passages, usage, c.tail,
		}, "\n")}}
	}).Messages
	last := len(sent) - 1
	for i, want := range map[int]message{
		1:        {"system", "You help in a shop.\nCustomer id: C-1004"},
		2:        {"user", "<system_context>\nWorking directory: " + folder + "\n</system_context>\n\n"},
		last - 1: {"system", "You help in a shop.\nCurrent time: " + clock},
		last:     {"user", "<system_context>\n" + passages + "\n" + usage + "\n</system_context>\n\nThe user says:\n\n"},
	} {
		if sent[i].Role != want.Role || !strings.HasPrefix(sent[i].Content, want.Content) {
			t.Errorf("message %d is %q, want it to start %q", i, sent[i], want)
		}
	}
	if !strings.Contains(sent[0].Content, usage) {
		t.Error("the instruction has left the system text")
	}
}
