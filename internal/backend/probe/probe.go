// Package probe tries a backend the way that the gateway will use it, to find
// what is wrong before any traffic does.
package probe

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	listTimeout = 10 * time.Second
	// Hosted providers cache only prompts of 1,024 tokens or more.
	promptWords = 1300
)

// Severity is how bad a Finding is.
type Severity string

// A backend with a Failure can't serve. One with a Warning can, but not at its best.
const (
	OK      Severity = "ok"
	Warning Severity = "warning"
	Failure Severity = "failed"
)

// Finding is what came of trying one backend.
type Finding struct {
	Severity Severity
	Text     string
}

func found(severity Severity, format string, args ...any) Finding {
	return Finding{severity, fmt.Sprintf(format, args...)}
}

// Backend tries one backend of a model. It sends two requests for one token each,
// which a hosted provider will charge for. It tries cache_salt on an engine that may honour it, and probes an engine's chat template.
func Backend(ctx context.Context, cfg *config.Config, model *config.Model, backend *config.Backend) Finding {
	p := prober{backend: backend, client: upstream.NewClient(backend.URL, backend.RootCAs)}
	defer p.client.Close()

	listing, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	catalog, err := engine.List(listing, p.client, backend.APIKey)
	if !engine.Alive(err) {
		return found(Failure, "%v", err)
	}
	p.kind = engine.KindOf(backend.Engine, catalog)
	around := engine.Neighbours{Sharers: sharers(cfg, model, backend), Configured: engine.NamesIn(cfg)}
	naming := p.kind.Resolve(catalog, engine.Name{Own: model.Name, Configured: backend.Model}, around)
	if p.model = naming.Model; naming.Unlisted && !p.kind.Hosted {
		return found(Failure, "it does not list the model %q; load it, or set the backend's model to one of: %s", p.model.ID, strings.Join(catalog.IDs(), ", "))
	}
	finding := p.tryCache(ctx, err)
	if finding.Severity != Failure {
		if problem := p.sharingProblem(ctx, model); problem != "" {
			finding = found(Warning, "%s; %s", finding.Text, problem)
		}
		if !p.kind.Hosted {
			finding.Text += "; " + p.chatTemplate(ctx, catalog).String()
		}
	}
	finding.Text = fmt.Sprintf("%s serving %s; %s", p.kind.Name, p.model.ID, finding.Text)
	return finding
}

type prober struct {
	backend *config.Backend
	client  *upstream.Client
	kind    *engine.Kind
	model   engine.Model
}

// tryCache sends one new prompt twice. The second should hit the cache.
func (p *prober) tryCache(ctx context.Context, listErr error) Finding {
	words := promptWords
	if p.model.ContextLen > 0 {
		words = min(words, p.model.ContextLen/4)
	}
	prompt := rand.Text() + strings.Repeat(" the", words)
	var usage wire.Usage
	for range 2 {
		var fault *wire.Fault
		if usage, fault = p.ask(ctx, prompt); fault == nil {
			continue
		}
		// A server that lists the model and refuses a chat may be there for embeddings.
		if listErr == nil && (fault.Blame == wire.BlameRequest || fault.Blame == wire.BlameUnsupported || fault.Blame == wire.BlameBusy) {
			return found(Warning, "its prefix cache was not tried, as it refused a chat request: %s", fault.Describe())
		}
		return found(Failure, "a chat request failed: %s", fault.Describe())
	}
	switch {
	case usage.Cached.N > 0:
		return found(OK, "a repeated prompt hit the cache for %d of %d tokens", usage.Cached.N, usage.Prompt.N)
	case usage.Cached.Known:
		return found(Warning, "a repeated prompt missed the cache; turn on the engine's prefix caching")
	}
	return found(Warning, "it reports no cached tokens, so every prompt will be billed as a miss; %s", p.kind.CacheHint)
}

// sharingProblem says what the model's teams would share of the backend's cache, or returns "".
func (p *prober) sharingProblem(ctx context.Context, model *config.Model) string {
	if model.IsolateCache == config.Shared {
		return ""
	}
	var found engine.Saltings
	if p.kind.MayHonourSalt {
		trial := engine.SaltTrial{Client: p.client, APIKey: p.backend.APIKey, Kind: p.kind, Model: p.model}
		found = trial.Run(ctx)
	}
	return p.kind.SharingProblem(found, model.Standardize.Mode != config.StandardizeOff)
}

// chatTemplate finds what a running gateway would.
func (p *prober) chatTemplate(ctx context.Context, catalog engine.Catalog) engine.ChatTemplate {
	if len(p.kind.Renderers) > 0 && engine.MayBill(p.backend, catalog) {
		scraping, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		if _, err := p.kind.Metrics(scraping, p.client, p.backend.APIKey, engine.Metrics{}); err != nil {
			return engine.ChatTemplate{Unknown: engine.ErrMayBeProvider.Error()}
		}
	}
	probe := engine.TemplateProbe{Client: p.client, APIKey: p.backend.APIKey, Kind: p.kind, Model: p.model.ID}
	template, err := probe.Run(ctx)
	if err != nil {
		return engine.ChatTemplate{Unknown: err.Error()}
	}
	return template
}

func (p *prober) ask(ctx context.Context, prompt string) (wire.Usage, *wire.Fault) {
	limit := wire.FieldMaxTokens
	if p.kind.Hosted {
		limit = wire.FieldMaxCompletionTokens // OpenAI's newer models refuse the old name
	}
	body := fmt.Appendf(nil, `{"model":%s,"messages":[{"role":"user","content":%s}],"%s":1}`, jsonscan.Quote(p.model.ID), jsonscan.Quote(prompt), limit)
	return engine.Ask(ctx, p.client, p.backend.APIKey, "check_", wire.Chat, body)
}

// sharers names the other models that use a backend's address.
func sharers(cfg *config.Config, model *config.Model, backend *config.Backend) (names []engine.Name) {
	for _, other := range cfg.Models {
		for _, b := range other.Backends {
			if other != model && b.URL == backend.URL {
				names = append(names, engine.Name{Own: other.Name, Configured: b.Model})
			}
		}
	}
	return names
}
