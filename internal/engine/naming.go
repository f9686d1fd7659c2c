package engine

import (
	"cmp"
	"slices"
	"strings"
)

// Name is what a model is called in the configuration.
type Name struct {
	Own        string // by clients
	Configured string // by its backend, or "" if that is left to be found
}

// Wanted returns the id to look for in a backend's list.
func (n Name) Wanted() string { return cmp.Or(n.Configured, n.Own) }

// takesFrom reports whether a backend's only model is this name's, and so can't be
// the other's. Where neither names it, a name such as big-sql is taken for an adapter of big.
func (n Name) takesFrom(other Name, lone string) bool {
	if n.Wanted() == lone {
		return true
	}
	ending, extended := strings.CutPrefix(other.Own, n.Own)
	return n.Configured == "" && extended && strings.IndexAny(ending, "-_:/+") == 0
}

// Naming is which of a backend's models a configured model is.
type Naming struct {
	Model Model
	// Unlisted is set if the backend has a list, and the model is not on it.
	Unlisted bool
	// Lacking is set if the backend must not be sent its requests, as another model might answer them.
	Lacking bool
}

// Resolve returns the backend's model for a name. A backend's only model stands
// in for a name that is not listed, unless it is known to be another: because one
// of the sharers of the backend has it, or because it is among the others.
func (k *Kind) Resolve(catalog Catalog, name Name, sharers []Name, others []string) Naming {
	model, listed := catalog.Find(name.Wanted())
	if listed || len(catalog.Models) == 0 {
		return Naming{Model: model}
	}
	lone, free := catalog.Models[0], len(catalog.Models) == 1
	for _, sharer := range sharers {
		free = free && !sharer.takesFrom(name, lone.ID)
	}
	free = free && !slices.Contains(others, lone.ID)
	switch {
	case name.Configured == "" && free:
		return Naming{Model: lone}
	case k.Hosted:
		return Naming{Model: model, Unlisted: true} // a provider's list need not be whole
	case name.Configured != "" && (free || k.checksModel):
		return Naming{Model: model, Unlisted: true} // vLLM can load an adapter at its first request
	}
	return Naming{Model: model, Unlisted: true, Lacking: true}
}
