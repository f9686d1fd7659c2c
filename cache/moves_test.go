package cache_test

import (
	"fmt"
	"strings"
	"testing"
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
