package gateway_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

const (
	billingLine = "x-anthropic-billing-header: cch=1f2e\n"
	properties  = `"properties":{"working":{"type":"string"},"answer":{"type":"string"}}`
	askTool     = `{"type":"function","function":{"name":"ask","parameters":{"type":"object",` + properties + `}}}`
	askShuffled = `{"type":"function","function":{"name":"ask","parameters":{` + properties + `,"type":"object"}}}`
	zipTool     = `{"type":"function","function":{"name":"zip"}}`
)

func TestSafeStandardizingGivesOneFormAndKeepsTheOrderOfProperties(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering)
	answered(t, g.Post(chatPath, conversation("Be kind.", askTool+","+zipTool, "hi")))
	answered(t, g.Post(chatPath, conversation(billingLine+"Be kind.", zipTool+","+askShuffled, "hi")))
	seen := backend.Requests()
	equal(t, "the second form", seen[1].Body, seen[0].Body)
	contains(t, "request", seen[0].Body, properties)

	again := answered(t, g.Post(chatPath, seen[0].Body))
	equal(t, "steps on the standard form", len(g.Record(again.ID()).Standardized), 0)
	records := g.Records(3)
	steps := slices.Concat(records[0].Standardized, records[1].Standardized)
	for _, step := range []string{"tool_order", "schema_order", "billing_line"} {
		contains(t, "steps", strings.Join(steps, " "), step)
	}
}

func TestStandardizingCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering)
	untidy := conversation(billingLine+"Be kind.", zipTool+","+askShuffled, "hi")
	answered(t, g.Post(chatPath, untidy, "X-Sluice-Standardize", "off"))
	g.reload(`models: {m: {backends: [%q], standardize: {mode: "off"}}}`, backend.URL)
	answered(t, g.Post(chatPath, untidy))
	for i, r := range g.Records(2) {
		equal(t, "request", backend.Requests()[i].Body, untidy)
		equal(t, "steps", len(r.Standardized), 0)
	}
}

func TestOnlyAHostedProviderKeepsTheBillingLineEvenOnARetry(t *testing.T) {
	t.Parallel()
	own, hosted := vllm(t, saying(500, "died")), gatewaytest.Scripted(t, "acme", saying(500, "died"))
	for _, order := range [][2]string{{own.URL, hosted.URL}, {hosted.URL, own.URL}} {
		g := start(t, `models: {m: {backends: [%q], degrade_to: [spare]}, spare: {backends: [%q]}}`, order[0], order[1])
		refused(t, g.Post(chatPath, conversation(billingLine+"Be kind.", zipTool+","+askTool, "hi")), 502, "backend_error")
	}
	for i := range 2 {
		lacks(t, "the engine's request", own.Requests()[i].Body, "billing-header")
		equal(t, "the provider's request", strings.Replace(hosted.Requests()[i].Body, `x-anthropic-billing-header: cch=1f2e\n`, "", 1), own.Requests()[i].Body)
		contains(t, "the provider's request", hosted.Requests()[i].Body, "billing-header")
	}
}
