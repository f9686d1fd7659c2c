// Package engine talks to a backend in the way that its kind needs. It recognises
// the kind, checks its health, reads its metrics, finds out its chat template and
// what it does with cache_salt, and edits requests to suit it.
//
// What differs between kinds is data in the profile package. No code here asks
// which kind it has.
package engine

import (
	"cmp"

	"github.com/sluice-gateway/sluice/internal/backend/profile"
	"github.com/sluice-gateway/sluice/internal/config"
)

// Kind is one kind of inference server. There is one value for each, so pointers can be compared.
type Kind struct{ profile.Profile }

var kinds = func() (all []*Kind) {
	for _, p := range profile.All {
		all = append(all, &Kind{*p})
	}
	return all
}()

// OpenAI is the kind of any hosted provider, and of any server that is not recognised.
var OpenAI = named("openai")

// named returns the kind with a name, or nil.
func named(name string) *Kind {
	for _, kind := range kinds {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}

// KindOf returns the kind that is configured by name, else the one that the
// catalog shows, else the one that assumes least.
func KindOf(configured string, catalog Catalog) *Kind {
	return cmp.Or(named(configured), catalog.Kind, OpenAI)
}

// providerOwners are what hosted providers give as owned_by in their lists of models.
var providerOwners = []string{"openai", "openai-internal", "system", "anthropic", "google", "deepseek", "mistralai", "xai"}

// MayBill reports whether a backend shows a sign of charging for requests.
// Its gpu settings say that it is the operator's own, whatever the signs.
func MayBill(backend *config.Backend, catalog Catalog) bool {
	return backend.GPU == nil && (backend.URL.TLS || backend.APIKey != "" || catalog.OfProvider)
}

// IsProvider reports whether a backend is somebody else's service, and not an
// engine or merely a server nearby that is not recognised.
func IsProvider(backend *config.Backend, catalog Catalog) bool {
	return KindOf(backend.Engine, catalog).Hosted && (backend.Engine != "" || MayBill(backend, catalog))
}
