package ledger

import (
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

func TestRepricingKeepsTheFieldsOfALaterRelease(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		r := at.store(t).Reader()
		record := answerAt("a", noon, "")
		record.Model, record.Tokens, record.UsageSource = "m", meter.Tokens{Prompt: 1000}, meter.Reported
		later := strings.TrimSuffix(string(record.AppendStored(nil)), "}") + `,"rollout":{"name":"blue"}}`
		file := func(yield func([][]byte, error) bool) { yield([][]byte{[]byte(later)}, nil) }
		check(t, r.Editor("test").ImportRecords(t.Context(), file, func(Imported) string { return "Imported." }))

		prices := meter.Prices{"m": {Rates: meter.Rates{Input: 1e9}}}
		check(t, r.Editor("test").Restate(t.Context(), Restatement{Definition: meter.DefaultDefinition, Prices: prices}, func(Restated) {}))
		stored, err := column[string](t.Context(), r.db, `SELECT json FROM records`)
		check(t, err)
		if len(stored) != 1 || !strings.Contains(stored[0], `"rollout":{"name":"blue"}`) || !strings.Contains(stored[0], `"cost_usd":0.001`) {
			t.Errorf("the ledger has %s, want the new cost and the unknown field", stored)
		}
	})
}
