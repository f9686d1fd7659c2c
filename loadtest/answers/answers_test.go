package answers

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheIntervalIsAgrestiAndMins(t *testing.T) {
	// Of 200 tasks, 100 stay right, 30 become wrong, 10 become right and 60 stay wrong.
	repeat := func(right bool, n int) []bool { return slices.Repeat([]bool{right}, n) }
	before := slices.Concat(repeat(true, 130), repeat(false, 70))
	after := slices.Concat(repeat(true, 100), repeat(false, 30), repeat(true, 10), repeat(false, 60))
	c := compare(before, after)
	if c.Accuracy != 0.55 || c.Lost != 30 || c.Gained != 10 || c.Difference != -0.1 || math.Abs(c.Low+0.1596) > 1e-4 || math.Abs(c.High+0.0384) > 1e-4 {
		t.Errorf("compare = %+v", c)
	}
}

func TestAControlDeletesTheValueAndAWrongAnswerFails(t *testing.T) {
	for _, m := range moves {
		for _, task := range m.tasks(1, 20) {
			q := task.question
			if task.control.equal(task.sent) {
				t.Errorf("%s: the control is the same as %v", m.name, task.sent)
			}
			if !q.isAnsweredBy("It is "+strings.ToUpper(q.right[0])+".") || q.isAnsweredBy(q.text) {
				t.Errorf("%s: %+v is marked wrongly", m.name, q)
			}
			if len(q.wrong) > 0 && q.isAnsweredBy(q.right[0]+" or "+q.wrong[0]) {
				t.Errorf("%s: naming every choice passes %+v", m.name, q)
			}
		}
	}
}

// The model here recites its system messages, so it knows a value only while that has the system role.
func TestAMoveThatDoesHarmIsToldFromOneThatDoesNot(t *testing.T) {
	program := filepath.Join(t.TempDir(), "sluice")
	if out, err := exec.Command("go", "build", "-o", program, "../../cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var p prompt
		if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
			t.Error(err)
		}
		var recital string
		for _, m := range p.Messages {
			if m.Role == "system" {
				recital += m.Content
			}
		}
		answer, _ := json.Marshal(assistant(recital))
		_, _ = w.Write([]byte(`{"choices": [{"message": ` + string(answer) + `}]}`))
	}))
	defer model.Close()

	report, err := Run(t.Context(), Options{Sluice: program, URL: model.URL, Moves: []string{"line"}, Tasks: 20, Concurrency: 2, Finished: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, row := range report.Rows[1:] {
		got = append(got, row.Prompt+": "+row.verdict())
	}
	if want := []string{"system message allowed: no clear difference", "no system message: worse", "value deleted: worse"}; !slices.Equal(got, want) {
		t.Errorf("the verdicts are %q, want %q", got, want)
	}
}
