package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const restatePath = "/api/v1/restate"

// restateLine is one line of the reply: how far it has come, or why it stopped.
type restateLine struct {
	ledger.Restated
	Problem string `json:"problem,omitempty"`
}

// restate answers with a line of JSON for each batch, as it is done.
func (b books) restate(w http.ResponseWriter, r *http.Request, who string) error {
	what, err := b.restatement(r)
	if err != nil {
		return err
	}
	var last restateLine
	var begun bool
	send := func() {
		w.Header().Set("Content-Type", "application/x-ndjson")
		_ = json.NewEncoder(w).Encode(last) // a caller that has left ends the context
		_ = http.NewResponseController(w).Flush()
	}
	err = b.reader.Editor(who).Restate(r.Context(), what, func(state ledger.Restated) {
		last.Restated, begun = state, true
		send()
	})
	if _, reused := errors.AsType[*ledger.ReusedVersionError](err); reused {
		return wire.Errorf(http.StatusConflict, "version_reused", "%v", err)
	}
	if err == nil || !begun {
		return err
	}
	last.Problem = err.Error()
	send()
	return nil
}

// restatement goes by the configuration, and where that is silent by what a gateway last told the ledger.
func (b books) restatement(r *http.Request) (what ledger.Restatement, err error) {
	params, err := parameters(r, "from", "to", "prices")
	if err != nil {
		return what, err
	}
	if r.ContentLength > 0 { // to pass over it would restate all of history
		return what, badRequest("", "This route takes no body. Give from, to and prices in the query.")
	}
	if what.From, what.To, err = b.period(params); err != nil {
		return what, err
	}
	reprice, err := strconv.ParseBool(cmp.Or(params.Get("prices"), "false"))
	if err != nil {
		return what, badRequest("prices", "prices must be true or false.")
	}
	terms, err := b.reader.Terms(r.Context())
	if err != nil {
		return what, err
	}
	cfg := b.config()
	what.Definition = cmp.Or(cfg.Qualified, terms.Definition)
	if !reprice {
		return what, nil
	}
	if what.Prices = cfg.Prices(); what.Prices == nil {
		what.Prices = terms.Prices
	}
	if len(what.Prices) == 0 {
		return what, wire.Errorf(http.StatusConflict, "no_prices", "No model has a price to apply. Add prices to the configuration first.")
	}
	return what, nil
}

// Restate counts a period again, and tells progress how far that has come.
func (c *Client) Restate(ctx context.Context, query url.Values, progress func(ledger.Restated)) (ledger.Restated, error) {
	var line restateLine
	response, err := c.send(ctx, http.MethodPost, restatePath+"?"+query.Encode(), nil, nil)
	if err != nil {
		return line.Restated, err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; progress(line.Restated) {
		err := lines.Decode(&line)
		switch {
		case line.Problem != "":
			err = errors.New(line.Problem)
		case errors.Is(err, io.EOF) && line.Done:
			return line.Restated, nil
		}
		if err != nil {
			return line.Restated, fmt.Errorf("stopped after %d of %d records (%w); run it again to finish", line.Records, line.TotalRecords, err)
		}
	}
}
