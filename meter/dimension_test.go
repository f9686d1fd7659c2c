package meter

import (
	"strings"
	"testing"
)

func TestEveryDimensionIsAMemberOfTheRecordsJSON(t *testing.T) {
	for _, d := range Dimensions() {
		want, value := "x", `"x"`
		if d.IsBoolean() {
			want, value = "true", "true"
		}
		member := `"` + d.Member() + `":`
		var r Record
		if err := r.UnmarshalJSON([]byte("{" + member + value + "}")); err != nil {
			t.Fatal(err)
		}
		wantLabels := new(Record).Labels()
		wantLabels[d] = want
		if got := r.Labels(); got != wantLabels {
			t.Errorf("with only %s set, the labels are %q", d, got)
		}
		for _, text := range []string{string(r.AppendJSON(nil)), string(r.AppendStored(nil))} {
			if strings.Count(text, member) != 1 || !strings.Contains(text, member+value) {
				t.Errorf("%s is not written exactly once in %s", d, text)
			}
		}
		if d >= FirstAdded && d.IsBoolean() {
			t.Errorf("%s is an added dimension, so it must be text", d)
		}
	}
}
