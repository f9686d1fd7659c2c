package cache

import (
	"regexp"
	"testing"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		line, masked, like, unlike string
	}{
		{"Current time: 2026-03-01T09:41:07.5+05:30", "Current time: {time}", "Current time: Monday, May 4 at 3:07 PM CEST", "Current time: ask the user"},
		{"Today is Friday, December 25, 2026.", "Today is {time}.", "Today is Sat, Jan 2, 2027.", "Today is the 3rd time."},
		{"2026-03-01 09:41:07 +0000 UTC", "{time}", "2026-04-02T10:00:00Z", "42"},
		{"<user_id>5f0c-44ab</user_id>", "<user_id>{id}</user_id>", "<user_id>abcdef</user_id>", "<user_id></user_id>"},
		{"You are agent17.", "You are {id}.", "You are x-9.", "You are Claude."},
		{"It's ann@example.com's turn (1,204.50 left)", "It's {id}'s turn ({number} left)", "It's b@c.io's turn (3 left)", "It's your turn (3 left)"},
		{"当前时间：2026年3月1日 09:41", "当前时间：{number}年{number}月{number}日 {time}", "当前时间：2027年12月25日 10:00", "当前时间："},
		{"5f0c-44ab", "{id}", "a9e1-bcde", "none"},
		{"- 1234", "- {number}", "- 99", "- none"},
	} {
		p := mask(c.line)
		if p.String() != c.masked {
			t.Errorf("%q is masked as %q", c.line, p)
		}
		if !p.matches(c.line) || !p.matches(c.like) || p.matches(c.unlike) {
			t.Errorf("%q matches its line %v, %q %v, %q %v", p, p.matches(c.line), c.like, p.matches(c.like), c.unlike, p.matches(c.unlike))
		}
		if rule := regexp.MustCompile(p.Regexp()); !rule.MatchString(c.line) || !rule.MatchString(c.like) || rule.MatchString("Use Python 3.11 today.") || rule.MatchString("Today is not for refunds.") {
			t.Errorf("the rule %s does not fit %q", rule, c.line)
		}
	}
}

func TestOnlyTheLabelOfARewordedLineIsShown(t *testing.T) {
	for _, c := range [][3]string{
		{"Name: Ann Smith", "Name: Ann Jones", "Name: {text}"},
		{"You are talking to Ann.", "You are talking to Andy.", "You are talking to {text}"},
		{"Card 4111 of Ann", "Card 4111 of Bob", "Card {text}"},
		{"Be brief.", "Answer at length.", ""},
	} {
		if p, ok := sharedLabel(c[0], c[1]); ok != (c[2] != "") || ok && p.String() != c[2] {
			t.Errorf("%q and %q give %q, %v", c[0], c[1], p, ok)
		}
	}
}
