package cache

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"
)

func TestOnlyTheLabelsOfASeenLineAreStored(t *testing.T) {
	for form, want := range map[string]string{
		"Current time: %s":                 "Current time: {time}",
		"The current date and time is %s.": "The current date and time is {time}.",
		"Snapshot taken: %s":               "Snapshot taken: {time}",
		"当前时间：%s":                          "当前时间：{time}",
		"%s":                               "{time}",
		"Patient Jane Doe, HIV positive, seen at %s": "{…}, seen at {time}",
		"Jane Doe was admitted at %s":                "{…} was admitted at {time}",
		"Now: %s. The patient is Jane Doe.":          "Now: {time}. The {…}",
		"Time: %s, Jane Doe, bed 4":                  "Time: {time}, {…}, bed {number}",
		"Jane Doe: %s":                               "",
		"Jane at %s":                                 "",
	} {
		s := newLearnerRig(t)
		for minute := range 7 {
			s.send("a", role, fmt.Sprintf(form, fmt.Sprint("10:1", minute)), manner)
		}
		got := ""
		for _, line := range s.kept {
			got += line.Pattern.String()
			if rule := regexp.MustCompile(line.Pattern.Regexp()); !rule.MatchString(fmt.Sprintf(form, "11:30")) || rule.MatchString(manner) {
				t.Errorf("the rule %s does not fit %q", rule, form)
			}
		}
		if got != want {
			t.Errorf("%q is stored as %q, want %q", form, got, want)
		}
	}
}

func TestALineThatWasStoredByItsLabelsCanStillBecomeARule(t *testing.T) {
	line := func(minute int) string { return "Welcome to Oak House. " + clock(minute) }
	s := newLearnerRig(t)
	s.send("a", line(0), role)
	s.send("a", line(1), role)
	s = newLearnerRig(t, slices.Collect(maps.Values(s.kept))...)
	if _, err := s.Switch(LineID("a", mask(line(0))), true, "oncall", time.Now()); err != nil {
		t.Fatal(err)
	}
	for minute := range 2 {
		s.send("a", line(minute), role)
	}
	s = newLearnerRig(t, slices.Collect(maps.Values(s.kept))...)
	if !s.send("a", line(9), role) {
		t.Errorf("the line was not moved by the rules %+v", s.Rules())
	}
}
