package config

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

// readFleet returns nil if the section is left out. Models is nil if they were not read.
func readFleet(v value, models nameIndex) *finance.Plan {
	if !v.given() {
		return nil
	}
	s := v.section()
	plan := &finance.Plan{ModelOverhead: map[string]finance.Overhead{}, Limits: readScorecard(s.key("scorecard").section())}
	if budget := s.key("budget"); budget.given() {
		b := budget.section()
		plan.Budget.Per = "month"
		convert(b.require("usd", "give the dollars that the fleet may cost"), &plan.Budget.USD, parseFleetDollars)
		choose(b.key("per"), &plan.Budget.Per, "week", "month", "quarter")
	}
	choose(s.key("idle"), &plan.IdleRule, finance.ByBusyHours, finance.ToNobody)
	plan.Overhead = readOverhead(s.key("usd_per_hour"))
	for _, model := range s.key("models").entries() {
		if models != nil && models[model.name] != model.name {
			model.warnf("is no model's own name, so it only applies to past hours; check its spelling")
		}
		settings, least := model.section(), 0
		plan.ModelOverhead[model.name] = readOverhead(settings.key("usd_per_hour"))
		if settings.key("min_replicas").integer(&least, 1) {
			if plan.MinReplicas == nil {
				plan.MinReplicas = map[string]int{}
			}
			plan.MinReplicas[model.name] = least
		}
	}
	convert(s.key("target_utilisation"), &plan.TargetUtilisation, parseUtilisation)
	convert(s.key("committed_rate"), &plan.CommittedRate, parseFleetDollars)
	convert(s.key("on_demand_rate"), &plan.OnDemandRate, parseFleetDollars)
	return plan
}

func readOverhead(v value) (o finance.Overhead) {
	s := v.section()
	convert(s.key("network"), &o.Network, parseFleetDollars)
	convert(s.key("storage"), &o.Storage, parseFleetDollars)
	convert(s.key("shared"), &o.Shared, parseFleetDollars)
	return o
}

func readScorecard(s *section) map[finance.Number]finance.Limit {
	limits := map[finance.Number]finance.Limit{}
	for _, number := range finance.Numbers {
		v := s.key(string(number))
		if !v.given() {
			continue
		}
		parse := parseCeiling
		if number.HasFloor() {
			parse = parseShare
		}
		var limit finance.Limit
		l := v.section()
		convert(l.require("threshold", "give the value beyond which it is in breach"), &limit.Threshold, parse)
		convert(l.require("action", "say what is to be done at a breach"), &limit.Action, parseSentence)
		convert(l.require("owner", "say who does it"), &limit.Owner, parseSentence)
		limits[number] = limit
	}
	return limits
}

func parseSentence(s string) (string, error) { return strings.Join(strings.Fields(s), " "), nil }

func parseFleetDollars(s string) (meter.USD, error) {
	amount, err := meter.ParseUSD(strings.ReplaceAll(strings.TrimPrefix(s, "$"), "_", ""))
	if err != nil {
		return 0, errors.New("is not an amount of dollars; write it like 2.50 or 250000, with no commas")
	}
	return amount, nil
}

func parseUtilisation(s string) (float64, error) {
	share, err := parseShare(s)
	if err != nil || share == 0 {
		return 0, errors.New("is not a share above 0 and up to 1; write it like 0.7 or 70%")
	}
	return share, nil
}

// parseCeiling reads dollars, days or a ratio that may pass 1.
func parseCeiling(s string) (float64, error) {
	digits, percent := strings.CutSuffix(strings.TrimPrefix(s, "$"), "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || n < 0 || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, errors.New("is not a number of zero or more; write it like 0.02, 14 or 105%")
	}
	if percent {
		n /= 100
	}
	return n, nil
}
