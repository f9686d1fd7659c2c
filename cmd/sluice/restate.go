package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/restate"
)

const restateProgressEvery = 2 * time.Second

type restateCommand struct {
	Prices bool        `help:"Also charge each record again, at its model's present price."`
	Period periodFlags `embed:""`
	Ledger ledgerFlags `embed:""`
}

func (r *restateCommand) Run(ctx context.Context, env environment) error {
	client, done, err := r.Ledger.open(ctx, env.clock)
	if err != nil {
		return err
	}
	defer done()
	query, shown := url.Values{"from": {r.Period.From}, "to": {r.Period.To}, "prices": {strconv.FormatBool(r.Prices)}}, time.Now()
	restated, err := client.Restate(ctx, query, func(state restate.Progress) {
		if time.Since(shown) >= restateProgressEvery {
			fmt.Fprintf(env.log, "restated %d of %d records\n", state.Records, state.TotalRecords)
			shown = time.Now()
		}
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(env.out, restated)
	return err
}
