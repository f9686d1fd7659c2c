package gateway

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const two = "models:\n  big: {backends: [{url: 'http://a', engine: vllm}, {url: 'http://b', engine: vllm}]%s}\nclasses: {interactive: {}}\n"
const smallM = "  small: {backends: [{url: 'http://c', engine: vllm},{url: 'http://d', engine: vllm}]}\n"

type prof struct {
	name           string
	e              engine.Config
	prompt, output int
	un             float64
	noScrape       bool
	guess          float64
}

func (p prof) world(t *testing.T, small bool) *world {
	y := fmt.Sprintf(two, "")
	if small {
		y = strings.Replace(fmt.Sprintf(two, ", degrade_to: [small]"), "classes:", smallM+"classes:", 1)
	}
	s := p.e
	s.Speed = max(s.Speed, 0) * 4
	if s.Speed == 0 {
		s.Speed = 4
	}
	return newWorld(t, y, map[string]engine.Config{"big": p.e, "small": s}, !p.noScrape)
}

func (p prof) flow(class string, rate func(time.Duration) float64) flow {
	return flow{team: "a", class: class, rate: rate, prompt: p.prompt, output: p.output, unstreamed: p.un}
}

func (p prof) capacity(t *testing.T) float64 {
	caps := map[string]float64{}
	b, _ := os.ReadFile("/tmp/w/caps.json")
	json.Unmarshal(b, &caps)
	if c := caps[p.name]; c > 0 {
		return c
	}
	best := 0.0
	for rate := p.guess; ; rate *= 1.08 {
		var good float64
		synctest.Test(t, func(t *testing.T) {
			w := p.world(t, false)
			w.direct = true
			L := time.Duration(min(240, max(30, 600/rate))) * time.Second
			w.play(p.flow("interactive", steady(rate)), L, 1)
			w.finish()
			good = w.share(func(c *call) bool { return c.at > L/3 }, inSLO) * rate
		})
		if best = max(best, good); good < 0.8*best {
			break
		}
	}
	caps[p.name] = best
	b, _ = json.Marshal(caps)
	os.WriteFile("/tmp/w/caps.json", b, 0o600)
	return best
}

func TestZ(t *testing.T) {
	for _, p := range []prof{
		{"base", engine.Config{}, 1500, 100, 0, false, 13},
		{"slow", engine.Config{Speed: 1.0 / 3}, 1500, 100, 0, false, 2.5},
		{"fast", engine.Config{Speed: 3}, 1500, 100, 0, false, 48},
		{"unstr", engine.Config{}, 1500, 100, 0.5, false, 13},
		{"seats16", engine.Config{MaxSequences: 16}, 300, 200, 0, false, 8},
		{"seats16un", engine.Config{MaxSequences: 16}, 300, 200, 0.5, false, 8},
		{"seats16unNS", engine.Config{MaxSequences: 16}, 300, 200, 0.5, true, 8},
		{"seats16slow", engine.Config{MaxSequences: 16, Speed: 1.0 / 3}, 300, 200, 0, false, 2},
		{"seats64", engine.Config{MaxSequences: 64}, 500, 150, 0, false, 22},
	} {
		if o := os.Getenv("P"); o != "" && !strings.Contains(","+o+",", ","+p.name+",") {
			continue
		}
		cap := p.capacity(t)
		out := fmt.Sprintf("%-12s cap %.1f", p.name, cap)
		inter := func(c *call) bool { return c.class == "interactive" }
		why := func(w *world, of func(*call) bool) string {
			return fmt.Sprintf("(ref %.0f ttft %.0f oth %.0f)", w.count(func(c *call) bool { return of(c) && c.model == "" }), w.count(func(c *call) bool { return of(c) && c.model != "" && !c.inSLO && c.first > time.Second }), w.count(func(c *call) bool { return of(c) && c.model != "" && !c.inSLO && c.first <= time.Second }))
		}
		dump := func(w *world) {
			if os.Getenv("V") != "" {
				for _, c := range w.calls {
					if inter(c) && !c.inSLO && c.model != "" {
						fmt.Printf("%.1f/%d/o%d/%d ", c.at.Seconds(), c.first.Milliseconds(), c.output, (c.last-c.first).Milliseconds()/int64(c.output-1))
					}
				}
				for _, l := range w.levels {
					fmt.Println("  ", l.Time.Sub(w.start), l.Text, l.Reason)
				}
				for r := range w.engines {
					fmt.Print(r.gate.Seats(), " ")
				}
			}
		}
		synctest.Test(t, func(t *testing.T) {
			w := p.world(t, false)
			L := time.Duration(min(200, max(30, 900/cap))) * time.Second
			w.play(p.flow("interactive", steady(0.4*cap)), L, 2)
			w.play(p.flow("batch", steady(2*cap)), L, 3)
			time.Sleep(L)
			w.d.mu.Lock()
			w.d.dismissLocked(w.cfg.models["big"].pool, time.Now(), func(t *ticket) bool {
				if t.class.Background {
					t.home = "none"
				}
				return t.class.Background
			})
			w.d.mu.Unlock()
			w.finish()
			done := func(class string) float64 {
				return w.count(func(c *call) bool { return c.class == class && c.model != "" && c.at+c.last > L/4 && c.at+c.last < L }) / (L * 3 / 4).Seconds()
			}
			out += fmt.Sprintf(" | flood %.3f %s batch %.2f", w.share(inter, inSLO), why(w, inter), done("batch")/(cap-done("interactive")))
			dump(w)
		})
		for _, small := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				w := p.world(t, small)
				in := func(c *call) bool { return c.at >= 10*time.Second && c.at < 25*time.Second }
				w.play(p.flow("interactive", func(at time.Duration) float64 {
					if in(&call{at: at}) {
						return 3 * cap
					}
					return 0.4 * cap
				}), 40*time.Second, 4)
				w.finish()
				if small {
					out += fmt.Sprintf(" | surge %.3f %s down %.2f", w.share(inter, inSLO), why(w, inter), w.share(in, func(c *call) bool { return c.model == "small" }))
				} else {
					var slow time.Duration
					for _, c := range w.calls {
						if c.model == "" {
							slow = max(slow, c.last)
						}
					}
					out += fmt.Sprintf(" | shed %.2f %s %v", w.count(func(c *call) bool { return in(c) && c.inSLO })/15/cap, why(w, inter), slow.Round(10*time.Millisecond))
				}
				dump(w)
			})
		}
		fmt.Println(out)
	}
}
