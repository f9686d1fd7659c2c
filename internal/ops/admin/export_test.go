package admin

import (
	"github.com/sluice-gateway/sluice/internal/clock"
)

// Patterns returns those of the API's routes that ask for a token.
func Patterns(process Process) []string { return New(process, nil, clock.System).routes.patterns }
