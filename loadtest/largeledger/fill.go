package largeledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// The shape of the made-up quarter. Every team uses every model, on every replica.
const (
	teams, models    = 50, 10
	replicasPerModel = 3

	// fillBatch is how far the journal may get ahead of the ledger.
	fillBatch = 20_000
)

var (
	quarterStart = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	quarterEnd   = quarterStart.AddDate(0, 3, 0)
)

// fill writes a quarter's records as a gateway does, through the journal.
func fill(ctx context.Context, dataDir string, records int, log *slog.Logger) (err error) {
	price, err := meter.BuiltinPrices().Lookup("deepseek-v3")
	if err != nil {
		return err
	}
	store, err := ledger.Open(dataDir, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()

	random := rand.New(rand.NewPCG(1, 1))
	gap := quarterEnd.Sub(quarterStart) / time.Duration(records)
	for i := range records {
		r := madeUpRecord(random, price)
		r.ID, r.Time = fmt.Sprintf("req_%026d", i), quarterStart.Add(time.Duration(i)*gap)
		store.Append(&r)
		if (i+1)%fillBatch == 0 {
			if err := store.CatchUp(ctx); err != nil {
				return err
			}
		}
		if (i+1)%(25*fillBatch) == 0 {
			log.Info("filling the ledger", "records", i+1, "of", records)
		}
	}
	return nil
}

func madeUpRecord(random *rand.Rand, price *meter.Price) meter.Record {
	oneOf := func(values ...string) string { return values[random.IntN(len(values))] }
	team, model := random.IntN(teams), fmt.Sprint("model-", random.IntN(models))
	ttft := time.Duration(50+random.IntN(1500)) * time.Millisecond
	r := meter.Record{
		Gateway: "gw-1", Org: fmt.Sprint("org-", team/10), Product: fmt.Sprint("product-", team/2),
		Team: fmt.Sprint("team-", team), Key: fmt.Sprint("key-", team), Class: oneOf("interactive", "standard"),
		Tags:     []meter.Tag{{Key: "feature", Value: oneOf("search", "chat", "summary")}},
		Endpoint: "/v1/chat/completions", Stream: true, ModelRequested: model, Model: model,
		Backend: fmt.Sprint(model, "-", random.IntN(replicasPerModel)), Attempts: 1,
		Result: meter.Answered, Status: 200, FinishReason: "stop",
		Tokens:      meter.Tokens{Prompt: 500 + random.Int64N(8000), Output: 1 + random.Int64N(500)},
		UsageSource: meter.Reported, CacheSource: meter.Reported, MissCause: oneOf("", "", "", "", "", "", "new_prompt", "evicted"),
		Queue: ttft / 20, TTFT: meter.Some(ttft), TBTMean: meter.Some(ttft / 30), Total: 10 * ttft, WithinSLO: meter.Some(ttft < 1400*time.Millisecond),
	}
	if r.MissCause == "" {
		r.Tokens.Cached = r.Tokens.Prompt * 4 / 5
	}
	rates, cost := price.Charge(r.Tokens)
	r.Price, r.Cost = meter.Some(rates), meter.Some(cost)
	return r
}
