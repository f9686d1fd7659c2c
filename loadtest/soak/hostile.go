package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
)

const (
	hostileTeam = "hostile"
	// episode is how often the two bad replicas go bad again. They are sound for its first tenth.
	episode = time.Minute

	hugeSchemasAtOnce, unreadRepliesAtOnce = 4, 24
	outcomesAtOnce                         = 10_000
)

// hostileConfiguration leaves every limit and timeout at its default, and gives no team a quota.
func hostileConfiguration(urls []string) string {
	return fmt.Sprintf(`
models:
  big:
    backends: [%s]
    price: {input: 1, cached_input: 0.1, output: 4}
teams:
  hostile: {keys: [key-of-hostile]}
  chat: {keys: [key-of-chat], classes: [interactive, standard]}
  agents: {keys: [key-of-agents], classes: [standard, interactive]}
`, strings.Join(urls, ", "))
}

// runHostile has two ordinary teams share four replicas with a hostile one. One replica hangs, and one fails at once.
func runHostile(ctx context.Context, o Options) (*evidence, error) {
	servers := rig.Rig{MemoryCap: o.MemoryCap}
	defer servers.Close()
	engines := hostileFleet{hugeReply: hugeCompletion(2 * o.HugeBytes)}
	urls, err := servers.Engines(ctx, replicas, engine.Config{Speed: 2, KVTokens: 200_000}, engines.add)
	if err != nil {
		return nil, err
	}
	g, err := servers.Sluice(ctx, o.Sluice, hostileConfiguration(urls))
	if err != nil {
		return nil, err
	}
	e := &evidence{duration: o.Duration, memoryCap: o.MemoryCap}
	if e.before, err = takeSample(ctx, g); err != nil {
		return nil, err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	attacking, stopAttack := context.WithTimeout(running, o.Duration)
	defer stopAttack()
	var sampleErr error
	var background sync.WaitGroup
	background.Go(func() {
		defer stop()
		sampleErr = e.sampleUntil(running, ctx, g)
	})
	background.Go(func() {
		for length := min(episode, o.Duration); clock.Sleep(attacking, length/10); e.faults++ {
			engines.goBad(e.faults)
			if clock.Sleep(attacking, length-length/10) {
				engines.recover()
			}
		}
	})
	hostile := attacker{url: g.URL, hugeSchema: hugeSchemaRequest(o.HugeBytes)}
	background.Go(func() { hostile.attack(attacking, ctx, o.Duration) })
	e.calls = play(running, g.URL, o, newBystanderRequest)
	stopAttack()
	stop()
	background.Wait()
	engines.recover()
	if err := errors.Join(ctx.Err(), sampleErr); err != nil {
		return nil, fmt.Errorf("the soak stopped after %d requests: %w", len(e.calls), err)
	}
	e.calls, e.outcomes = append(e.calls, hostile.calls...), hostile.outcomes
	err = e.settle(ctx, g)
	e.usage = engines.usage()
	return e, err
}

// newBystanderRequest is a valid request from a client that waits for its answer.
func newBystanderRequest(n int, random *rand.Rand) request {
	api := apis[pick(random, 0, 0, 0, 0, 0, 1, 2, 2, 3, 3, 4)]
	r := request{
		task: fmt.Sprint("call-", n), path: api.path, lastEventContains: api.last,
		team: pick(random, "chat", "agents"), class: pick(random, "interactive", "standard"), stream: api.last != "" && random.IntN(3) > 0,
	}
	system := strings.Repeat(fmt.Sprintf("You are agent %d, and you answer with care. ", random.IntN(8)), pick(random, 2, 10, 40, 150))
	r.body = fmt.Sprintf(api.body, "big", system, fmt.Sprint("What is ", n, "?"), pick(random, 4, 16, 16, 48), r.stream)
	return r
}

// outcomeCounts is what became of the hostile team's posts of outcomes.
type outcomeCounts struct{ taken, refused, other int }

// attacker is the hostile team.
type attacker struct {
	url        string
	hugeSchema string

	mu       sync.Mutex
	sent     int
	calls    []call
	outcomes outcomeCounts
}

// attack goes on until attacking ends, and then waits for its calls, which end with ctx.
func (a *attacker) attack(attacking, ctx context.Context, duration time.Duration) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	defer client.CloseIdleConnections()
	var open sync.WaitGroup
	defer open.Wait()
	// repeat runs atOnce copies of an act in each round, with a gap between rounds.
	repeat := func(gap time.Duration, atOnce int, act func(round int)) {
		open.Go(func() {
			for round := 0; clock.Sleep(attacking, min(gap, duration/4)); round++ {
				var acts sync.WaitGroup
				for range atOnce {
					acts.Go(func() { act(round) })
				}
				acts.Wait()
			}
		})
	}
	for _, word := range poisons {
		repeat(250*time.Millisecond, 1, func(round int) { a.send(ctx, client, poisoned(word, round%2 == 0)) })
	}
	repeat(time.Second, 3, func(int) {
		r := poisoned(wordStall, false)
		r.behaviour, r.leavesAfter = leavesEarly, 3*time.Second
		a.send(ctx, client, r)
	})
	repeat(10*time.Second, hugeSchemasAtOnce, func(int) { a.send(ctx, client, request{path: apis[0].path, body: a.hugeSchema}) })
	repeat(10*time.Second, unreadRepliesAtOnce, func(int) {
		r := poisoned(wordHuge, false)
		r.behaviour, r.leavesAfter = neverReads, min(20*time.Second, duration/2)
		a.send(ctx, client, r)
	})
	flood := "[" + strings.Repeat(`{"task":"unknown","success":false},`, outcomesAtOnce-1) + `{"task":"unknown","success":false}]`
	repeat(100*time.Millisecond, 2, func(int) { a.postOutcomes(ctx, client, flood) })
}

func poisoned(word string, stream bool) request {
	chat := apis[0]
	return request{path: chat.path, lastEventContains: chat.last, stream: stream, body: fmt.Sprintf(chat.body, "big", "Be brief.", word, 16, stream)}
}

// hugeSchemaRequest has one tool, with as many keys as fit in so many bytes.
func hugeSchemaRequest(size int) string {
	var body strings.Builder
	body.WriteString(`{"model":"big","messages":[{"role":"user","content":"` + wordRefuse + `"}],"tools":[{"type":"function","function":{"name":"f","parameters":{"properties":{`)
	for key := size; body.Len() < size; key-- { // out of order, so that there is something to tidy
		fmt.Fprintf(&body, `"%x":{},`, key)
	}
	return body.String() + `"a":{}}}}}]}`
}

func (a *attacker) send(ctx context.Context, client *http.Client, r request) {
	a.mu.Lock()
	a.sent++
	r.task, r.team, r.class = fmt.Sprint("hostile-", a.sent), hostileTeam, "standard"
	a.mu.Unlock()
	c := r.send(ctx, client, a.url)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, c)
}

func (a *attacker) postOutcomes(ctx context.Context, client *http.Client, body string) {
	c := request{path: "/v1/outcomes", body: body, team: hostileTeam}.send(ctx, client, a.url)
	a.mu.Lock()
	defer a.mu.Unlock()
	switch c.status {
	case http.StatusOK:
		a.outcomes.taken++
	case http.StatusTooManyRequests:
		a.outcomes.refused++
	default:
		a.outcomes.other++
	}
}
