package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
)

// Name is what a model is called in the configuration.
type Name struct {
	Own        string // the name that clients use
	Configured string // the name that its backend uses, or "" if the gateway is to find it
}

// Wanted returns the id to look for in a backend's list.
func (n Name) Wanted() string { return cmp.Or(n.Configured, n.Own) }

// NamesIn returns each name that a configuration gives to a model.
func NamesIn(cfg *config.Config) (names []Name) {
	for _, model := range cfg.Models {
		for _, backend := range model.Backends {
			names = append(names, Name{Own: model.Name, Configured: backend.Model})
		}
	}
	return slices.Compact(names)
}

// extends reports whether the name looks like that of an adapter for base, as big-sql does for big.
func (n Name) extends(base string) bool {
	ending, extended := strings.CutPrefix(n.Own, base)
	return extended && strings.IndexAny(ending, "-_:/+") == 0
}

// Neighbours holds the evidence that a backend's only model is not the one that is wanted.
type Neighbours struct {
	Sharers    []Name   // the other models that use the backend
	Configured []Name   // all models, on any backend
	SeenBeside []string // the ids that an engine has listed beside the wanted one
}

// Naming says which of a backend's models serves a configured model.
type Naming struct {
	Model Model
	// Unlisted is set if the backend has a list, and the model is not on it.
	Unlisted bool
	// Lacking is set if the backend must not be sent its requests, as another model might answer them.
	Lacking bool
	// AlsoServes names another configured model for which the same stand-in answers,
	// on an engine where either might be an adapter that is not loaded.
	AlsoServes string
}

// Resolve returns the backend's model for a name. A backend's only model stands
// in for a name that is not listed, unless it is known to be another.
func (k *Kind) Resolve(catalog Catalog, name Name, around Neighbours) Naming {
	model, listed := catalog.Find(name.Wanted())
	if listed || len(catalog.Models) == 0 {
		return Naming{Model: model}
	}
	lone := catalog.Models[0]
	free := len(catalog.Models) == 1 && !k.isAnotherModel(lone.ID, name, around)
	switch {
	case name.Configured == "" && free:
		return Naming{Model: lone, AlsoServes: k.otherUserOf(lone.ID, name, around)}
	case k.Hosted:
		return Naming{Model: model, Unlisted: true} // a provider's list need not be whole
	case name.Configured != "" && (free || k.ChecksModel):
		return Naming{Model: model, Unlisted: true} // vLLM can load an adapter at its first request
	}
	return Naming{Model: model, Unlisted: true, Lacking: true}
}

// isAnotherModel reports whether a backend's only model is known not to be the named one.
func (k *Kind) isAnotherModel(lone string, name Name, around Neighbours) bool {
	switch {
	case slices.Contains(around.SeenBeside, lone):
		return true
	case k.ServesAnyName:
		return false
	case slices.ContainsFunc(around.Sharers, func(sharer Name) bool { return sharer.Wanted() == lone }):
		return true
	case !k.ListsAdapters:
		return false
	}
	baseHere := func(sharer Name) bool { return sharer.Configured == "" && name.extends(sharer.Own) }
	baseAnywhere := func(other Name) bool {
		return other.Own != name.Own && other.Wanted() == lone && (name.extends(other.Own) || name.extends(lone))
	}
	return slices.ContainsFunc(around.Sharers, baseHere) || slices.ContainsFunc(around.Configured, baseAnywhere)
}

// otherUserOf names another configured model that a stand-in answers for, or returns "".
func (k *Kind) otherUserOf(lone string, name Name, around Neighbours) string {
	if !k.ListsAdapters {
		return ""
	}
	for _, sharer := range around.Sharers {
		if sharer.Configured == "" && !sharer.extends(name.Own) {
			return sharer.Own
		}
	}
	for _, other := range around.Configured {
		if other.Own != name.Own && other.Wanted() == lone {
			return other.Own
		}
	}
	return ""
}
