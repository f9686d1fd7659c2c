package profile_test

import (
	"testing"

	"github.com/sluice-gateway/sluice/internal/backend/profile"
	"github.com/sluice-gateway/sluice/internal/config"
)

func TestEveryProfileIsComplete(t *testing.T) {
	owners := map[string]string{}
	for _, p := range profile.All {
		if p.CacheHint == "" {
			t.Errorf("%s has no CacheHint", p.Name)
		}
		if !p.Hosted && (len(p.OwnedBy) == 0 || p.MetricsPath == "" || p.ScrapeEvery == 0 || len(p.Series[profile.Running]) == 0) {
			t.Errorf("%s is self-hosted, so it needs OwnedBy, MetricsPath, ScrapeEvery and a Running series", p.Name)
		}
		for _, owner := range p.OwnedBy {
			if other, taken := owners[owner]; taken {
				t.Errorf("%s and %s are both recognised by %q", p.Name, other, owner)
			}
			owners[owner] = p.Name
		}
	}
}

func TestTheConfigurationTakesEveryName(t *testing.T) {
	for _, name := range profile.Names() {
		text := "models: {m: {backends: [{url: a:1, engine: " + name + "}]}}"
		if cfg, err := config.Parse("sluice.yaml", []byte(text), config.Overrides{}); err != nil || cfg.Models[0].Backends[0].Engine != name {
			t.Errorf("engine: %s was not taken: %v", name, err)
		}
	}
}
