package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/profile"
	"github.com/sluice-gateway/sluice/internal/backend/upstream"
)

const templateProbeTimeout = 10 * time.Second

// ErrMayBeProvider is the reason for not probing an engine that MayBill and publishes no metrics.
var ErrMayBeProvider = errors.New("it publishes no metrics and so may be a hosted provider, which is never asked")

// TemplateProbe finds out how an engine's chat template lays out a prompt. It has the engine
// render a few short conversations with a marker in each part, and reads the markers' order.
// A template may drop a message and say nothing, so only the rendered text counts.
//
// The engine generates nothing, and its prefix cache is not touched.
type TemplateProbe struct {
	Client *upstream.Client
	APIKey string
	Kind   *Kind
	Model  string
}

// turn is a message of a probe. Its content is its marker, of plain letters that any tokeniser gives back unchanged.
type turn struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

const toolMarker = "sluicemarktool"

var (
	leadingSystem = turn{"system", "sluicemarkrules"}
	firstQuestion = turn{"user", "sluicemarkopening"}
	firstAnswer   = turn{"assistant", "sluicemarkanswer"}
	lastQuestion  = turn{"user", "sluicemarkquestion"}
	// These two stand where the gateway puts the values of a conversation, and those of a request.
	earlySystem = turn{"system", "sluicemarkearly"}
	lateSystem  = turn{"system", "sluicemarklate"}
)

// conversation is what a probe has rendered.
type conversation struct {
	turns []turn
	tools bool
}

var (
	plainConversation = conversation{[]turn{leadingSystem, firstQuestion, firstAnswer, lastQuestion}, true}
	// Each place is tried alone, since a template that only checks that roles alternate passes some mixtures.
	// Many templates have separate code for a request with no tools.
	laterSystemConversations = []conversation{
		{[]turn{leadingSystem, firstQuestion, firstAnswer, lateSystem, lastQuestion}, true},
		{[]turn{leadingSystem, earlySystem, firstQuestion}, true},
		{[]turn{leadingSystem, earlySystem, firstQuestion, firstAnswer, lateSystem, lastQuestion}, false},
	}
)

// Run probes the template. If the engine has no way to show it, the result is Unknown.
// An error means that the engine gave no clear answer, and may give one later.
func (p *TemplateProbe) Run(ctx context.Context) (ChatTemplate, error) {
	ctx, cancel := context.WithTimeout(ctx, templateProbeTimeout)
	defer cancel()
	why := "this kind of backend can't be asked for it"
	for _, route := range p.Kind.Renderers {
		text, err := p.render(ctx, route, plainConversation)
		switch {
		case errors.Is(err, errNoPrompt) || isRefusal(err) || isMissingRoute(err):
			why = err.Error()
		case err != nil:
			return ChatTemplate{}, err
		case !plainConversation.isWholeIn(text):
			why = "the engine left out part of a plain conversation"
		default:
			later, err := p.tryLaterSystem(ctx, route)
			if err != nil {
				return ChatTemplate{}, err
			}
			return ChatTemplate{Tools: toolPlaceIn(text), LaterSystem: later}, nil
		}
	}
	return ChatTemplate{Unknown: why}, nil
}

// tryLaterSystem returns the first way in which the template fails to keep a later system message in place, if any.
func (p *TemplateProbe) tryLaterSystem(ctx context.Context, route profile.Renderer) (LaterSystem, error) {
	for _, c := range laterSystemConversations {
		text, err := p.render(ctx, route, c)
		if isRefusal(err) {
			return SystemRefused, nil
		} else if err != nil {
			return "", err
		}
		if found := c.laterSystemIn(text); found != SystemInPlace {
			return found, nil
		}
		// Roles are spelt in too many ways to read. But a message has lost its role if a user's would look the same.
		switch asUser, err := p.render(ctx, route, c.withLaterSystemAsUser()); {
		case err != nil && !isRefusal(err):
			return "", err
		case asUser == text:
			return SystemAsUser, nil
		}
	}
	return SystemInPlace, nil
}

func toolPlaceIn(text string) ToolPlace {
	switch at := strings.Index(text, toolMarker); {
	case at < 0:
		return ToolsOmitted
	case at < strings.Index(text, leadingSystem.Content):
		return ToolsFirst
	}
	return ToolsLast
}

func (c conversation) isWholeIn(text string) bool {
	return !slices.ContainsFunc(c.turns, func(t turn) bool { return !strings.Contains(text, t.Content) })
}

// laterSystemIn reads what has become of the later system messages in the conversation's rendered text.
func (c conversation) laterSystemIn(text string) LaterSystem {
	byPlace := func(a, b turn) int { return strings.Index(text, a.Content) - strings.Index(text, b.Content) }
	beforeTools := func(t turn) bool {
		return t.Role == "system" && strings.Index(text, t.Content) < strings.Index(text, toolMarker)
	}
	switch {
	case !c.isWholeIn(text):
		return SystemDropped
	case !slices.IsSortedFunc(c.turns, byPlace):
		return SystemHoisted
	case slices.ContainsFunc(c.turns[1:], beforeTools):
		return SystemBeforeTools
	}
	return SystemInPlace
}

func (c conversation) withLaterSystemAsUser() conversation {
	c.turns = slices.Clone(c.turns)
	for i, t := range c.turns {
		if i > 0 && t.Role == "system" {
			c.turns[i].Role = "user"
		}
	}
	return c
}
