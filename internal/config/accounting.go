package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// readDefinition reads what makes a task qualified.
func readDefinition(v value) meter.Definition {
	if !v.given() || v.empty() {
		return meter.DefaultDefinition
	}
	var d meter.Definition
	s := v.section()
	version := s.require("version", "add a name for these rules, such as v2, which reports will show")
	version.name(&d.Version)
	s.key("require_outcome").boolean(&d.RequireOutcome)
	d.MinScore.Known = convert(s.key("min_score"), &d.MinScore.Value, parseScore)
	s.key("require_within_slo").boolean(&d.RequireWithinSLO)
	s.key("require_undegraded").boolean(&d.RequireUndegraded)
	s.key("accept_cancelled").boolean(&d.AcceptCancelled)
	if d.Version == meter.DefaultDefinition.Version && d != meter.DefaultDefinition {
		version.errorf("is that of the built-in rules; choose another name, such as v2")
	}
	return d
}

func parseScore(s string) (float64, error) {
	score, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(score) || math.IsInf(score, 0) {
		return 0, errors.New("is not a number; write it like 0.8, on the scale of the scores that are reported")
	}
	return score, nil
}

func parseRetention(s string) (time.Duration, error) {
	if strings.EqualFold(s, "off") || strings.EqualFold(s, "none") {
		return 0, nil
	}
	keep, err := parseDuration(s)
	if err == nil && keep < 24*time.Hour {
		err = errors.New("is less than a day; write it like 90d, or off to keep everything")
	}
	return keep, err
}

// Prices returns the models' prices. It is nil for a Config that knows of no model.
func (c *Config) Prices() meter.Prices {
	if len(c.Models) == 0 {
		return c.reportPrices
	}
	return pricesOf(c.Models)
}

func pricesOf(models []*Model) meter.Prices {
	prices := meter.Prices{}
	for _, m := range models {
		if m.Price == nil {
			continue
		}
		prices[m.Name] = m.Price
		for _, alias := range m.Aliases {
			prices[alias] = m.Price
		}
	}
	return prices
}
