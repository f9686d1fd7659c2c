package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/loadtest/internal/child"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
)

// settleLimit is how long a gateway with no traffic gets to let go of everything.
const settleLimit = 40 * time.Second

// sample is the gateway's own figures at one time. Memory is in MiB.
type sample struct{ heap, resident, goroutines, descriptors float64 }

// record is the part of a cost record that is checked.
type record struct {
	ID          string `json:"id"`
	Task        string `json:"task"`
	Result      string `json:"result"`
	Status      int    `json:"status"`
	Error       string `json:"error"`
	UsageSource string `json:"usage_source"`
	Prompt      int64  `json:"prompt_tokens"`
	Cached      int64  `json:"cached_tokens"`
	Output      int64  `json:"output_tokens"`
}

func takeSample(ctx context.Context, g *rig.Gateway) (s sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	page, err := child.Get(ctx, g.AdminURL+"/metrics")
	if err != nil {
		return s, err
	}
	for name, into := range map[string]*float64{
		"go_memstats_heap_alloc_bytes": &s.heap, "process_resident_memory_bytes": &s.resident,
		"go_goroutines": &s.goroutines, "process_open_fds": &s.descriptors,
	} {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		if *into, err = strconv.ParseFloat(value, 64); err != nil {
			return s, fmt.Errorf("read %s from the gateway's metrics: %w", name, err)
		}
	}
	s.heap, s.resident = s.heap/(1<<20), s.resident/(1<<20)
	return s, nil
}

func getJSON[T any](ctx context.Context, address string) (v T, err error) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	body, err := child.Get(ctx, address)
	if err == nil {
		err = json.Unmarshal(body, &v)
	}
	return v, err
}

// settle waits for the gateway to come to rest, and notes how it was left.
func (e *evidence) settle(ctx context.Context, g *rig.Gateway) error {
	for start := time.Now(); clock.Sleep(ctx, 250*time.Millisecond); {
		now, err := getJSON[status.Status](ctx, g.AdminURL+"/api/v1/status")
		if err != nil {
			return err
		}
		if e.after, err = takeSample(ctx, g); err != nil {
			return err
		}
		e.held = stillHeld(&now)
		if len(e.held)+len(e.atRest().Problems) == 0 || time.Since(start) > settleLimit {
			break
		}
	}
	for cursor := ""; ; {
		page, err := getJSON[struct {
			Data []record `json:"data"`
			Next string   `json:"next"`
		}](ctx, g.AdminURL+"/api/v1/records?limit=1000&cursor="+url.QueryEscape(cursor))
		e.records, cursor = append(e.records, page.Data...), page.Next
		if err != nil || cursor == "" {
			return err
		}
	}
}

// stillHeld lists what an idle gateway should not have.
func stillHeld(s *status.Status) (held []string) {
	note := func(n int64, what, whose string) {
		if n != 0 {
			held = append(held, fmt.Sprintf("%s has %d %s", whose, n, what))
		}
	}
	note(s.Ledger.Backlog, "records to write", "the journal")
	note(s.BodyBytes, "bytes of request bodies", "the gateway")
	for _, m := range s.Models {
		note(int64(m.Queued), "requests queued", m.Name)
		for _, c := range m.Classes {
			note(int64(c.InFlight), "requests in flight", m.Name+"'s class "+c.Name)
		}
		for _, b := range m.Backends {
			note(int64(b.InFlight), "requests in flight", b.Name)
			note(int64(b.PendingTokens), "tokens pending", b.Name)
		}
	}
	for _, t := range s.Teams {
		if c := t.Limits.Concurrency; c != nil {
			note(c.Limit-c.Remaining, "requests open", t.Name)
		}
		if t.Budget != nil && t.Budget.Held != 0 {
			held = append(held, fmt.Sprintf("%s has $%v held", t.Name, t.Budget.Held))
		}
	}
	return held
}
