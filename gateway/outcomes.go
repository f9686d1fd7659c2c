package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/quota/flood"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// reportedOutcome is an outcome as a client sends it.
type reportedOutcome struct {
	RequestID string   `json:"request_id"`
	Task      string   `json:"task"`
	Success   *bool    `json:"success"`
	Score     *float64 `json:"score"`
}

// takeOutcomes journals all of a body's outcomes or none. It looks nothing up,
// so its reply can't tell one team about another's requests.
func takeOutcomes(r *request) *wire.Error {
	if err := r.readBody(); err != nil {
		return err
	}
	reported, err := parseOutcomes(r.body.Bytes())
	if err != nil {
		return err
	}
	if err := r.g.floods.TakeOutcomes(r.caller.Team.Name, len(reported)); err != nil {
		clock.Sleep(r.conn.Context(), flood.Delay) // reading them was not free either
		return err
	}
	outcomes, now := make([]meter.Outcome, len(reported)), r.g.Clock.Now().UTC()
	for i, o := range reported {
		outcomes[i] = meter.Outcome{
			Team: r.caller.Team.Name, RequestID: o.RequestID, Task: o.Task, Success: o.Success, Score: o.Score,
			Time: now.Add(time.Duration(i)), // so that the later in an array wins
		}
	}
	if err := r.g.Ledger.AppendOutcomes(outcomes); err != nil {
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeInternal, "The gateway can't store outcomes just now. Send them again later.").After(time.Minute)
	}
	r.sendJSON(struct {
		Accepted int `json:"accepted"`
	}{len(outcomes)})
	return nil
}

func parseOutcomes(body []byte) ([]reportedOutcome, *wire.Error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if !json.Valid(body) {
		return nil, wire.BadRequest(wire.CodeInvalidJSON, "", `The body is not valid JSON. Send {"request_id": "…", "success": true}, or an array of those.`)
	}
	items := json.NewDecoder(bytes.NewReader(body))
	items.DisallowUnknownFields() // a misspelt "success" would lose a failure
	many := body[0] == '['
	if many {
		_, _ = items.Token() // the bracket
	}
	var outcomes []reportedOutcome
	for items.More() {
		if len(outcomes) == flood.MostOutcomes {
			return nil, wire.BadRequest(wire.CodeInvalidRequest, "", "There are more than %d outcomes. Send them in several requests.", flood.MostOutcomes)
		}
		var o reportedOutcome
		if field, problem := o.decode(items); problem != "" {
			subject := "The outcome"
			if many {
				subject = fmt.Sprintf("None was stored: the outcome at index %d", len(outcomes))
			}
			return nil, wire.BadRequest(wire.CodeInvalidRequest, field, "%s %s.", subject, problem)
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

var outcomeFieldTypes = map[string]string{"request_id": "a string", "task": "a string", "success": "true or false", "score": "a number"}

// decode reads the next outcome. A problem continues a sentence about it.
func (o *reportedOutcome) decode(items *json.Decoder) (field, problem string) {
	err := items.Decode(o)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mistyped.Field == "" {
			return "", "is not an object"
		}
		return mistyped.Field, fmt.Sprintf("has a %s that is not %s", mistyped.Field, outcomeFieldTypes[mistyped.Field])
	}
	o.RequestID, o.Task = strings.TrimSpace(o.RequestID), strings.TrimSpace(o.Task) // as headers are
	switch {
	case err != nil:
		return "", fmt.Sprintf("has an %.100s. Its fields are request_id or task, success and score", strings.TrimPrefix(err.Error(), "json: "))
	case o.RequestID == "" && o.Task == "":
		return "request_id", "has neither a request_id nor a task. Give a response's x-request-id, or the x-sluice-task that was sent"
	case o.RequestID != "" && o.Task != "":
		return "task", "has both a request_id and a task. Give one of them"
	case len(o.Task) > longestLabel:
		return "task", fmt.Sprintf("has a task of over %d bytes, which no call can have", longestLabel)
	case o.RequestID != "" && !isRequestID(o.RequestID):
		return "request_id", "has a request_id that is not one of this gateway's. Give the response's x-request-id header, which starts with req_, and not the id in its body"
	case o.Success == nil && o.Score == nil:
		return "success", "has neither success nor a score. Give either or both"
	}
	return "", ""
}

func isRequestID(id string) bool { return strings.HasPrefix(id, "req_") && len(id) <= longestLabel }
