package explain

import (
	"slices"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// replay sends each request down three lanes, one for each mode, and compares them.
type replay struct {
	lanes     map[config.StandardizeMode]*lane
	templates *learned.Team
	layout    cache.Layout
	diagnoser *diagnose.Diagnoser
	credits   credits

	requests, priced int
}

func newReplay(cacheTokens int, layout cache.Layout) *replay {
	r := &replay{lanes: map[config.StandardizeMode]*lane{}, templates: learned.NewOfflineLibrary().Team(""), layout: layout, credits: credits{}}
	r.diagnoser = diagnose.New(new(cache.Learner))
	for _, mode := range []config.StandardizeMode{config.StandardizeOff, config.StandardizeSafe, config.StandardizeAuto} {
		r.lanes[mode] = &lane{cache: cache.NewIndex(cacheTokens)}
	}
	return r
}

// send takes in the next request. Its price may be nil.
func (r *replay) send(s source, price *meter.Price) {
	r.requests++
	if price != nil {
		r.priced++
	}
	plan := s.plan
	plan.Layout = r.layout
	// Only the order of the requests is known, so they come a second apart.
	plan.Conversation, plan.Time = cache.ConversationOf(s.scan(), "", ""), time.Unix(int64(r.requests), 0)
	sendIn := func(mode config.StandardizeMode) usage {
		plan.Mode = mode
		return r.lanes[mode].send(s, &plan, price)
	}
	sendIn(config.StandardizeOff)
	safe := sendIn(config.StandardizeSafe)
	plan.Templates = r.templates
	auto := sendIn(config.StandardizeAuto)
	r.credits.share(plan.Matched, r.sharesOfMiss(s, plan, safe), gain{safe.uncached() - auto.uncached(), safe.cost - auto.cost}, price != nil)
}

// sharesOfMiss diagnoses a request as a gateway in the mode safe would, given the plan that has found its templates.
func (r *replay) sharesOfMiss(s source, plan cache.Plan, safe usage) []diagnose.Share {
	plan.Mode, plan.Templates, plan.Matched = config.StandardizeSafe, nil, slices.Clone(plan.Matched)
	for i := range plan.Matched {
		plan.Matched[i].Applied = false
	}
	lane, request := r.lanes[config.StandardizeSafe], s.scan()
	lane.standardizer.Standardize(request, &plan)
	lane.fingerprint.Take(request, cache.Scope{Model: s.model}, tokenRates)
	seen := r.diagnoser.Observe(diagnose.Sent{Request: request, Fingerprint: &lane.fingerprint, At: r.diagnoser.Now(), Time: plan.Time, Plan: &plan})
	return diagnose.Shares(r.diagnoser.Diagnose(&seen, diagnose.Report{Prompt: int(safe.tokens), Cached: int(safe.cached)}).Line)
}

// lane is a gateway in one mode, in front of one prefix cache.
type lane struct {
	standardizer cache.Standardizer
	cache        *cache.Index
	fingerprint  cache.Fingerprint
	total        usage
}

// usage is what one prompt or many took.
type usage struct {
	tokens, cached int64
	cost           meter.USD
}

func (u usage) uncached() int64 { return u.tokens - u.cached }

func (l *lane) send(s source, plan *cache.Plan, price *meter.Price) usage {
	request := s.scan()
	if steps := l.standardizer.Standardize(request, plan); len(steps) > 0 || len(plan.Context) > 0 {
		// The hits are counted on the bytes that an engine would get.
		s.body = editedBody(request)
		request = new(wire.Request)
		_ = request.Scan(s.api, s.body) // it is made from a body that scans
	}
	blocks := l.blocksOf(request, s.model, plan.Layout)
	u := usage{cached: int64(l.cache.Match(blocks))}
	if len(blocks) > 0 {
		u.tokens = int64(blocks[len(blocks)-1].Tokens)
	}
	l.cache.Add(blocks)
	if price != nil {
		_, cost := price.Charge(meter.Tokens{Prompt: u.tokens, Cached: u.cached})
		u.cost = cost.Total()
	}
	l.total = usage{l.total.tokens + u.tokens, l.total.cached + u.cached, l.total.cost + u.cost}
	return u
}

// blocksOf names a prompt's prefixes in the order that the engine renders it. The request is of no use afterwards.
func (l *lane) blocksOf(request *wire.Request, model string, layout cache.Layout) []cache.Block {
	f, scope, prompt := &l.fingerprint, cache.Scope{Model: model}, &request.Prompt
	if !layout.ToolsFirst || len(prompt.Tools) == 0 {
		f.Take(request, scope, tokenRates)
		return f.Blocks
	}
	// A fingerprint has the system text first. So the tools are taken alone, and the rest in a scope that they name.
	messages := prompt.Messages
	prompt.Messages = nil
	f.Take(request, scope, tokenRates)
	blocks, tools := slices.Clone(f.Blocks), f.Blocks[len(f.Blocks)-1]
	prompt.Messages, prompt.Tools, scope.Team = messages, nil, strconv.FormatUint(tools.Hash, 16)
	f.Take(request, scope, tokenRates)
	for _, block := range f.Blocks {
		blocks = append(blocks, cache.Block{Hash: block.Hash, Tokens: tools.Tokens + block.Tokens})
	}
	return blocks
}
