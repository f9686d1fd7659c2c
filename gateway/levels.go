package gateway

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/policy"
)

// upkeepEvery is how often levels come down, orders run out and scaling signals move.
const upkeepEvery = time.Second

// needLocked notes that a ticket, whose wait comes to so much, calls for a level.
func (d *dispatcher) needLocked(t *ticket, level policy.Level, now time.Time, wait time.Duration) {
	p := t.pool()
	from, _ := p.ladder.Level()
	if !p.ladder.Need(now, level) {
		return
	}
	signals := p.signalsLocked(now)
	signals.Class, signals.ExpectedWaitMS = t.class.Name, millis(wait)
	d.changedLevelLocked(p, from, now, signals, fmt.Sprintf("a request of the class %s was to wait %v of the %v that it can afford%s",
		t.class.Name, wait.Round(time.Millisecond), t.slack().Round(time.Millisecond), shortOf(t.held)))
}

func shortOf(reason policy.Reason) string {
	if reason == "" {
		return ""
	}
	return "; the pool was short of " + string(reason)
}

func (d *dispatcher) changedLevelLocked(p *pool, from policy.Level, now time.Time, signals audit.Signals, reason string) {
	level, _ := p.ladder.Level()
	if p.levelReason = reason; !p.ladder.AtLeast(policy.Downshift) {
		p.downshifted.Purge()
	}
	d.audit(audit.Entry{
		Time: now.UTC(), Kind: audit.Level, By: audit.Automatic, Model: p.name, From: string(from), Level: string(level),
		Text: fmt.Sprintf("%s went from %s to %s.", p.name, from, level), Reason: reason, Signals: &signals,
	})
}

// upkeep runs until ctx ends.
func (g *Gateway) upkeep(ctx context.Context) {
	ticker := time.NewTicker(upkeepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			g.dispatcher.upkeep(now, func(ended policy.Order) { ledger.Orders.Put(g.store, ended.ID(), ended) })
		}
	}
}

func (d *dispatcher) upkeep(now time.Time, store func(policy.Order)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, ended := range d.switchboard.Expire(now) {
		store(ended)
		next := d.switchboard.InForce(ended.Scope, now).Level
		d.audit(audit.Entry{
			Time: now.UTC(), Kind: audit.Level, By: audit.Automatic, Model: ended.Model, Team: ended.Team, Class: ended.Class,
			From: string(ended.Level), Level: string(next), Text: fmt.Sprintf("%s went from %s back to %s.", ended.Subject(), ended.Level, next),
			Reason: "the time that " + ended.By + " set has run out", Once: fmt.Sprint(ended.ID(), ended.Until.UnixNano()),
		})
	}
	for _, p := range d.pools {
		from, _ := p.ladder.Level()
		if p.ladder.Relax(now) {
			d.changedLevelLocked(p, from, now, p.signalsLocked(now), "no request has needed "+string(from)+" for a while")
		}
		p.scaler.Update(now, p.signalsLocked(now).Replicas)
	}
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
