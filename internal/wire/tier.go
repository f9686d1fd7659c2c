package wire

import (
	"bytes"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// ServiceTier returns the name under which a service tier is priced and
// recorded. It is "" for the standard tier, and for what is no tier's name.
func ServiceTier(name []byte) string {
	switch string(name) {
	case "auto", "default", "standard", "standard_only", "on_demand":
		return ""
	}
	const longest = 32
	if len(name) > longest || bytes.ContainsFunc(name, func(c rune) bool { return (c < 'a' || c > 'z') && c != '_' && c != '-' }) {
		return ""
	}
	return string(name)
}

// servedTier is what a reply has said of its service tier.
type servedTier struct {
	name  string
	known bool
	fast  bool // Anthropic's fast mode, which it names apart from the tier
}

// read takes the value of a service_tier. OpenAI repeats it in every chunk.
func (t *servedTier) read(s *jsonscan.Scanner) {
	name := s.Value().Bytes()
	if len(name) == 0 || string(name) == "auto" { // "auto" only repeats the request
		return
	}
	t.known = true
	if string(name) != t.name {
		t.name = ServiceTier(name)
	}
}

func (t *servedTier) resolve() (name string, known bool) {
	if t.fast {
		return "fast", true
	}
	return t.name, t.known
}
