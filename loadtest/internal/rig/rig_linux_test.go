package rig

import (
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestAStoppedEnginesPortGoesToNobodyElse(t *testing.T) {
	var r Rig
	defer r.Close()
	urls, err := r.Engines(t.Context(), 2, engine.Config{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	r.Stop()
	for _, url := range urls {
		proctest.WantReserved(t, strings.TrimPrefix(url, "http://"))
	}
}
