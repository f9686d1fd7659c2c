package overload

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
	"github.com/sluice-gateway/sluice/loadtest/result"
)

const (
	bigModel, nextModel, smallModel = "big", "big-v2", "small"

	replicas      = 2
	smallIsFaster = 4
	// noticeAfter is how long clients with no gateway go on using a dead replica, as behind a load balancer.
	noticeAfter = time.Second
)

var terms = result.Terms{
	Price:       result.Price{Input: 1, CachedInput: 0.1, Output: 2},
	ModelPrices: map[string]result.Price{smallModel: {Input: 0.25, CachedInput: 0.025, Output: 0.5}},
}

// deployment is the servers of one run.
type deployment struct {
	*plan
	servers, toKill  rig.Rig
	big, next, spare []string     // engines' URLs; the first of big is the one that can be killed
	front            rig.Gateways // nil if traffic goes straight to the engines
}

func (s *deployment) start(ctx context.Context, program string, direct bool) (err error) {
	engines := func(on *rig.Rig, n int, model string, faster float64) (urls []string) {
		if err == nil {
			urls, err = on.Engines(ctx, n, s.variant.engine(model, faster), nil)
		}
		return urls
	}
	s.big = append(engines(&s.toKill, 1, bigModel, 1), engines(&s.servers, s.replicas-1, bigModel, 1)...)
	if s.swapAt > 0 {
		s.next = engines(&s.servers, s.replicas, nextModel, 1)
	}
	if s.small && !direct {
		s.spare = engines(&s.servers, replicas, smallModel, smallIsFaster)
	}
	if err == nil && !direct {
		s.front, err = s.servers.Sluices(ctx, program, s.config(s.big), max(s.gateways, 1), s.gateways > 1)
	}
	return err
}

func (s *deployment) close() {
	s.servers.Close()
	s.toKill.Close()
}

func keyOf(team string) string { return "sk-overload-" + team }

// config names the teams and the backends, and tunes nothing.
func (s *deployment) config(backends []string) string {
	var b strings.Builder
	b.WriteString("teams:\n")
	for _, t := range s.streams {
		fmt.Fprintf(&b, "  %s: {keys: [%s], classes: [%s], weight: %d}\n", t.team, keyOf(t.team), t.class.name, cmp.Or(t.weight, 1))
	}
	fmt.Fprintf(&b, "models:\n  %s:\n    backends: [%s]\n", bigModel, quoted(backends))
	if s.small {
		fmt.Fprintf(&b, "    degrade_to: [%[1]s]\n  %[1]s:\n    backends: [%s]\n", smallModel, quoted(s.spare))
	}
	return b.String()
}

func quoted(urls []string) string { return `"` + strings.Join(urls, `", "`) + `"` }

// route is where the clients send for a time.
type route struct {
	span
	urls  []string
	model string
}

func (s *deployment) routes() []route {
	switch {
	case s.front != nil:
		return []route{{always, s.front.URLs(), bigModel}}
	case s.swapAt == 0:
		return []route{{always, s.big, bigModel}}
	}
	noticed := min(s.killAt+noticeAfter, s.swapAt)
	return []route{
		{span{0, noticed}, s.big, bigModel},
		{span{noticed, s.swapAt}, s.big[1:], bigModel},
		{span{s.swapAt, always.to}, s.next, nextModel},
	}
}

// disrupt kills a replica and then swaps the model, if the plan says to.
func (s *deployment) disrupt(ctx context.Context) error {
	start := time.Now()
	reach := func(at time.Duration) bool { return clock.Sleep(ctx, time.Until(start.Add(at))) }
	if s.swapAt == 0 || !reach(s.killAt) {
		return nil
	}
	s.toKill.Stop()
	if s.front == nil || !reach(s.swapAt) {
		return nil
	}
	return s.front.Reload(context.WithoutCancel(ctx), s.config(s.next))
}
