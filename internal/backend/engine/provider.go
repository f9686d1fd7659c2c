package engine

import "github.com/sluice-gateway/sluice/internal/config"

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
