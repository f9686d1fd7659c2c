//go:build unix

package gateway_test

import (
	"net/http"
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

func TestSealedReasoningGoesToItsAccountThroughAnotherGateway(t *testing.T) {
	t.Parallel()
	form := sealedForms["encrypted reasoning"]
	first, second, _ := startPair(t, twoAccounts, form.account(t, "acme", "a", nil).URL, form.account(t, "acme", "b", nil).URL)
	maker := sealPattern.FindStringSubmatch(answered(t, first.Post(form.path, form.request(""))).Body)[1]
	// News arrives in order, so the seal is known once a later order is.
	answeredByAdmin(t, first.Do(http.MethodPut, first.AdminURL+"/api/v1/degrade", `{"model":"m","level":"delay"}`))
	second.awaitLevel("delay")

	r := second.Record(answered(t, second.Post(form.path, form.request(maker))).ID())
	equal(t, "the backend", r.Backend, maker)
	equal(t, "the route", r.Route, meter.RouteStored)
}
