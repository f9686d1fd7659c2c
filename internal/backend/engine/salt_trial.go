package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// TrialIDPrefix opens the X-Request-Id of a SaltTrial's requests.
const TrialIDPrefix = "probe_"

// SaltTrial finds out what an engine does with cache_salt, by sending it a short
// prompt several times on each route. Versions differ, and so do the routes of one
// version, so only what the engine is seen to do counts.
//
// A route passes if the prompt hits the cache under its own salt, misses under four
// others, and then hits under its own again. That takes seven requests of one token each.
type SaltTrial struct {
	Client      *upstream.Client
	APIKey      string
	Kind        *Kind
	Model       Model
	BlockTokens int // 0 if it is not known
}

// Run tries every route. One that gave no clear answer stays SaltUntried.
func (t *SaltTrial) Run(ctx context.Context) (found Saltings) {
	chat := t.try(ctx, wire.Chat)
	if chat == SaltUntried {
		return found
	}
	// Every engine added cache_salt to chat first, so its other routes can do no
	// better. Only a strict engine can do worse, by refusing the field.
	if (chat == SaltUnproven || chat == SaltIgnored) && !t.Kind.Strict {
		for i := range found {
			found[i] = chat
		}
		return found
	}
	var others sync.WaitGroup
	for i, api := range Routes {
		if api == wire.Chat {
			found[i] = chat
		} else {
			others.Go(func() { found[i] = t.try(ctx, api) })
		}
	}
	others.Wait()
	if !slices.ContainsFunc(found[:], func(s Salting) bool { return s != RouteUnserved }) {
		return Saltings{} // an engine serves some route, so this one is not ready
	}
	return found
}

func (t *SaltTrial) try(ctx context.Context, api *wire.Dialect) Salting {
	prompt, salt := t.newPrompt(), rand.Text()
	ask := func(salt *string) (wire.Usage, *wire.Fault) {
		return Ask(ctx, t.Client, t.APIKey, TrialIDPrefix, api, t.body(api, prompt, salt))
	}

	_, fault := ask(&salt)
	if isInvalid(fault) {
		if _, fault = ask(nil); fault == nil {
			return SaltRefused
		}
	}
	if isInvalid(fault) || lacksRoute(fault) {
		return RouteUnserved
	}
	if fault != nil {
		return SaltUntried
	}

	repeated, fault := ask(&salt)
	switch {
	case fault != nil:
		return SaltUntried
	case repeated.Cached.N > 0:
		return tryOtherSalts(ask, salt)
	case !t.Kind.ChecksSalt:
		return SaltUnproven
	}
	// It reports no hits, as is vLLM's default. Refusing an empty salt shows that it reads the field.
	switch _, fault := ask(new("")); {
	case fault == nil:
		return SaltUnproven
	case isInvalid(fault):
		return SaltHonoured
	}
	return SaltUntried
}

// tryOtherSalts sends a prompt that is cached under one salt with several that are new.
// One miss proves little: it may have gone to another data-parallel rank, or to another
// engine behind a balancer. But each such miss warms that cache, so an engine
// that ignores the salt soon hits.
func tryOtherSalts(ask func(salt *string) (wire.Usage, *wire.Fault), first string) Salting {
	const otherSalts = 4
	for range otherSalts {
		switch usage, fault := ask(new(rand.Text())); {
		case fault != nil:
			return SaltUntried
		case usage.Cached.N > 0:
			return SaltIgnored
		}
	}
	// The misses mean nothing if the cache has stopped keeping the prompt.
	if usage, fault := ask(&first); fault != nil || usage.Cached.N == 0 {
		return SaltUntried
	}
	return SaltHonoured
}

func isInvalid(f *wire.Fault) bool {
	return f != nil && (f.Status == http.StatusBadRequest || f.Status == http.StatusUnprocessableEntity)
}

func lacksRoute(f *wire.Fault) bool {
	return f != nil && (f.Status == http.StatusNotFound || f.Status == http.StatusMethodNotAllowed || f.Status == http.StatusNotImplemented)
}

// newPrompt returns a text that no cache holds, long enough to fill a block of one.
func (t *SaltTrial) newPrompt() jsonscan.Value {
	const usualWords, largestBlock = 128, 4096
	words := usualWords + min(t.BlockTokens, largestBlock)
	if t.Model.ContextLen > 0 {
		words = min(words, t.Model.ContextLen/2)
	}
	return jsonscan.Quote(rand.Text() + strings.Repeat(" the", words))
}

func (t *SaltTrial) body(api *wire.Dialect, prompt jsonscan.Value, salt *string) []byte {
	body := fmt.Appendf(nil, `{"model":%s,%s`, jsonscan.Quote(t.Model.ID), api.ProbeMembers(prompt))
	if salt != nil {
		body = fmt.Appendf(body, `,"cache_salt":%q`, *salt)
	}
	return append(body, '}')
}
