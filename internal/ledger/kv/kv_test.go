package kv_test

import (
	"fmt"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
)

func TestMain(m *testing.M) { ledgertest.Main(m) }

var check = ledgertest.Check

var colours = kv.NewTable[string]("colour")

func TestEveryChangeRaisesTheVersion(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		s := ledgertest.Store(t, at)
		var versions []int64
		for _, change := range []func(){
			func() {}, func() { colours.Put(s.KV(), "a", "x") }, func() { colours.Put(s.KV(), "a", "y") }, func() { ledgertest.Put(t, s, ledgertest.AnswerAt("a", ledgertest.Noon, "")) }, func() { colours.Delete(s.KV(), "a") },
		} {
			change()
			check(t, s.Flush(t.Context()))
			version, err := kv.Version(t.Context(), s.KV())
			check(t, err)
			versions = append(versions, version)
		}
		if fmt.Sprint(versions) != "[0 1 2 2 3]" {
			t.Errorf("the versions were %v", versions)
		}
	})
}

func TestAValueThatChangesDuringAWriteStaysPending(t *testing.T) {
	s := kv.NewStore(nil)
	colours.Put(s, "sky", "blue")
	colours.Put(s, "grass", "green")
	written := s.Pending()
	colours.Put(s, "sky", "grey")
	s.Committed(written)
	left := s.Pending()
	if got, _, err := colours.Changed(left, "sky"); err != nil || got != "grey" || len(left) != 1 {
		t.Errorf("these are pending: %v (%v)", left, err)
	}
}
