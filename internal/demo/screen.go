package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"text/tabwriter"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/server"
)

const (
	firstMeters = 3 * time.Second
	// The meters come seldom after that, so that the commands above them stay in view.
	metersEvery = 15 * time.Second
	// A record is in the ledger within this time of its request's end.
	ledgerLag = 2 * time.Second
)

// screen is what the demo shows. It reads the meters through the admin API, as anyone can.
type screen struct {
	clock   clock.Clock
	out     io.Writer
	gateway *server.Server
	env     *environment
	admin   *admin.Client
	started time.Time
}

func newScreen(c clock.Clock, out io.Writer, gateway *server.Server, env *environment) *screen {
	return &screen{c, out, gateway, env, admin.NewClient(gateway.AdminURL, env.Token), c.Now()}
}

func (s *screen) close() { s.admin.Close() }

func (s *screen) welcome() {
	fmt.Fprintf(s.out, "Open the console: %s\n", s.gateway.AdminURL)
	if s.env.Token != "" {
		fmt.Fprintf(s.out, "Sign in with:     %s\n", s.env.Token)
	}
	fmt.Fprintf(s.out, `
  1. Cache: see what one line in a prompt costs. Switch off the rule of team agents, and its hit rate below falls.
  2. Operations: in %s a batch flood queues up, and chats stay fast. Force downshift on big, and they move to small.
  3. Scorecard: see what the GPUs cost, which number is in breach, and how many to commit to.

This is the real Sluice gateway. Its engines are SIMULATED, and take a realistic time to say nonsense.
The teams and the prices are made up.`, firstFlood)
	if s.env.Generated {
		fmt.Fprintf(s.out, " All that came before now is GENERATED: those records have the gateway %s.", historyGateway)
	}
	fmt.Fprint(s.out, "\n\n")
	for _, t := range s.env.Teams {
		fmt.Fprintf(s.out, "  %-10s %s\n", t.Name, t.about)
	}
	fmt.Fprintf(s.out, "\nSend a request of your own:\n\n"+
		`curl -i %s/v1/chat/completions -H 'Authorization: Bearer %s' -H 'Content-Type: application/json' `+
		`-d '{"model": "big", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 16}'`+"\n\n",
		s.gateway.URL, s.env.Teams[0].Key)

	reach := " --admin " + s.gateway.AdminURL
	if s.env.Token != "" {
		reach += " --token " + s.env.Token
	}
	fmt.Fprintf(s.out, "Or use the terminal (in a checkout, sluice is `go run ./cmd/sluice`):\n\n")
	for _, command := range []string{"status", "records --follow", "report usage --by team,model", "degrade big downshift --for 30s"} {
		fmt.Fprintf(s.out, "  sluice %s%s\n", command, reach)
	}
	fmt.Fprintf(s.out, "\nCtrl-C ends the demo.\n")
}

// showMeters prints the meters now and then, until ctx ends.
func (s *screen) showMeters(ctx context.Context) error {
	for wait := firstMeters; clock.Sleep(ctx, wait); wait = metersEvery {
		if err := s.printMeters(); err != nil {
			return err
		}
	}
	return nil
}

// showLastMeters prints the meters once the ledger has every record.
func (s *screen) showLastMeters() error {
	for start := time.Now(); s.gateway.Status().Ledger.Backlog > 0 && time.Since(start) < ledgerLag; {
		time.Sleep(20 * time.Millisecond)
	}
	return s.printMeters()
}

func (s *screen) printMeters() error {
	query := url.Values{"by": {"team"}, "from": {s.started.Format(time.RFC3339Nano)}}
	text, err := s.admin.Report(context.Background(), "usage", query)
	if err != nil {
		return err
	}
	var usage struct {
		Data []struct {
			Team      string      `json:"team"`
			Answers   int64       `json:"answers"`
			Prompt    int64       `json:"prompt_tokens"`
			Output    int64       `json:"output_tokens"`
			HitRate   float64     `json:"token_hit_rate"`
			Cost      json.Number `json:"cost_usd"`
			Saved     json.Number `json:"saved_usd"`
			PerAnswer json.Number `json:"cost_per_answer_usd"`
		}
	}
	if err := json.Unmarshal(text, &usage); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\nEach team's meter after %s of live traffic (simulated engines):\n", s.clock.Now().Sub(s.started).Round(time.Second))
	table := tabwriter.NewWriter(s.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  team\tanswers\tprompt tokens\tfrom cache\toutput tokens\tcost $\tsaved $\t$ per answer")
	for _, row := range usage.Data {
		fmt.Fprintf(table, "  %s\t%d\t%d\t%.0f%%\t%d\t%s\t%s\t%s\n",
			row.Team, row.Answers, row.Prompt, 100*row.HitRate, row.Output, row.Cost, row.Saved, row.PerAnswer)
	}
	return table.Flush()
}
