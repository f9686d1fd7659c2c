package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/restate"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// restateRoutes count history again, under a new definition of qualified or at corrected prices.
type restateRoutes struct {
	reader *ledger.Reader
	config func() *config.Config
}

func (h restateRoutes) addTo(routes *router) {
	routes.handleForOperators("POST "+restatePath, h.restate)
}

const restatePath = "/api/v1/restate"

// restateLine is one line of the reply. It gives the progress so far, or the reason why the work stopped.
type restateLine struct {
	restate.Progress
	Problem string `json:"problem,omitempty"`
}

// restate answers with a line of JSON for each batch, as it is done.
func (h restateRoutes) restate(w http.ResponseWriter, r *http.Request, who string) error {
	change, err := h.restatement(r)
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
	err = restate.Run(r.Context(), h.reader.Editor(who), change, func(state restate.Progress) {
		last.Progress, begun = state, true
		send()
	})
	if _, reused := errors.AsType[*history.ReusedVersionError](err); reused {
		return wire.Errorf(http.StatusConflict, "version_reused", "%v", err)
	}
	if err == nil || !begun {
		return err
	}
	last.Problem = err.Error()
	send()
	return nil
}

// restatement reads what to restate. The definition and the prices come from the configuration or, if it has none,
// from what a gateway last stored in the ledger.
func (h restateRoutes) restatement(r *http.Request) (change restate.Request, err error) {
	params, err := parameters(r, "from", "to", "prices")
	if err != nil {
		return change, err
	}
	// A caller may have put the period in the body. Ignoring that would restate all of history.
	if r.ContentLength > 0 {
		return change, badRequest("", "This route takes no body. Give from, to and prices in the query.")
	}
	if change.From, change.To, err = readPeriod(params, h.config().Timezone); err != nil {
		return change, err
	}
	reprice, err := strconv.ParseBool(cmp.Or(params.Get("prices"), "false"))
	if err != nil {
		return change, badRequest("prices", "prices must be true or false.")
	}
	terms, err := h.reader.Terms(r.Context())
	if err != nil {
		return change, err
	}
	cfg := h.config()
	change.Definition = cmp.Or(cfg.Qualified, terms.Definition)
	if !reprice {
		return change, nil
	}
	change.Prices = cfg.Prices()
	if change.Prices == nil {
		change.Prices = terms.Prices
	}
	if len(change.Prices) == 0 {
		return change, wire.Errorf(http.StatusConflict, "no_prices", "No model has a price to apply. Add prices to the configuration first.")
	}
	return change, nil
}
