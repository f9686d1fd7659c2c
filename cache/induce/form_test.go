package induce_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/sluice-gateway/sluice/cache/induce"
)

func formOf(t *testing.T, format string, values ...string) induce.Form {
	t.Helper()
	var texts [][]byte
	for _, value := range values {
		texts = append(texts, fmt.Appendf(nil, format, value))
	}
	form, found := induce.From(texts, induce.Options{})
	if !found {
		t.Fatalf("%q has no form", format)
	}
	return form
}

func TestASlotTakesAWholeValue(t *testing.T) {
	for _, c := range []struct {
		format string
		seen   []string
		unseen string
	}{
		{"Be brief. It is now %s, so mind the hours.", []string{"15:09 on 2 March 2026", "15:10 on 2 March 2026", "15:11 on 2 March 2026"}, "08:00 on 14 June 2027"},
		{"Be brief. It is now %s, so mind the hours.", []string{"2026-03-02 15:09 (Monday)", "2026-03-02 15:10 (Monday)", "2026-03-02 15:11 (Monday)"}, "2026-03-03 08:00 (Tuesday)"},
		{"Sei kurz. Es ist jetzt %s, also beachte die Zeiten.", []string{"Montag, 2. März 2026 um 15:09", "Montag, 2. März 2026 um 15:10", "Montag, 2. März 2026 um 15:11"}, "Freitag, 1. Mai 2026 um 08:00"},
		{"Be brief. Your notes are in `%s` and nowhere else.", []string{"/home/ann/notes", "/home/bob/notes", "/home/cy/notes"}, `C:\\Users\\Di Lee\\notes`},
		{`Be brief.\nBranch: %s\nBe kind.`, []string{"main", "fix-1", "caf\\u00e9"}, "release 2"},
		{`請簡短回答。現在的使用者來自%s，請用當地的例子來說明每一個步驟。`, []string{"東京", "大阪", "札幌"}, "名古屋"},
	} {
		form := formOf(t, c.format, c.seen...)
		text := fmt.Appendf(nil, c.format, c.unseen)
		budget := induce.Budget(text)
		if values, matches := form.Match(nil, text, &budget); !matches || len(values) != 1 || string(values[0].In(text)) != c.unseen {
			t.Errorf("%s has the values %v, want only %q", text, values, c.unseen)
		}
	}
}

func TestATextThatNearlyMatchesEverywhereStopsAtItsBudget(t *testing.T) {
	opening := []byte(`Keep to the subject of the shop.\n`)
	fixed := slices.Concat(opening, bytes.Repeat([]byte("Be kind to each customer. "), 200), []byte(`\n`))
	var texts [][]byte
	for i := range 4 {
		texts = append(texts, slices.Concat(fmt.Appendf(nil, `Be brief.\nContext:\n%d\n%d%d\n`, i, i, i), fixed, fmt.Appendf(nil, `Time: 10:0%d\nEnd.`, i)))
	}
	form, found := induce.From(texts, induce.Options{})
	if !found {
		t.Fatal("no form was found")
	}
	text := slices.Concat([]byte(`Be brief.\nContext:\n`), bytes.Repeat(opening, 4000), []byte(`\nEnd.`))
	budget := induce.Budget(text)
	if _, matches := form.Match(nil, text, &budget); matches || budget >= 0 || budget < -2*len(fixed) {
		t.Errorf("matches: %v; budget left: %d, want it just spent", matches, budget)
	}
}

func TestAFormStillMatchesTomorrow(t *testing.T) {
	for today, tomorrow := range map[string]string{"2026-09-30": "2026-10-01", "Wednesday, September 30, 2026": "Thursday, October 1, 2026", "30 Sep 2026": "1 Oct 2026"} {
		const format = `We have 20 shops.\nToday is %s.\nBe brief, and be kind.\nFolder: %%s\nEnd.`
		form := formOf(t, fmt.Sprintf(format, today), "/home/ann", "/home/bob", "/home/cy")
		text := fmt.Appendf(nil, fmt.Sprintf(format, tomorrow), "/home/di")
		budget := induce.Budget(text)
		if _, matches := form.Match(nil, text, &budget); !matches || form.Slots[0].Freedom != induce.Stays {
			t.Errorf("%s: matches: %v; slots: %+v", text, matches, form.Slots)
		}
	}
}

func TestAShortFactMovesWholeAndAnOrderStays(t *testing.T) {
	for line, want := range map[string]induce.Shape{
		"You are serving the user with id %s.":  induce.Line,
		"You are to answer only the user %s.":   induce.InLine,
		"Never show the orders of the user %s.": induce.InLine,
	} {
		if got := formOf(t, `Be brief.\n`+line+`\nBe kind.`, "u-1", "u-2", "u-3").Slots[0].Shape; got != want {
			t.Errorf("%q is a %s, want a %s", line, got, want)
		}
	}
}
