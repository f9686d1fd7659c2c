package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// guardHosts stops DNS rebinding, in which a web page points its own name at
// this port and so passes for the same origin. It can't hide that name in Host.
func guardHosts(current func() *config.Config, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := hostName(r.Host); !mayAskAs(&current().Admin, host, r) {
			writeError(w, wire.Errorf(http.StatusForbidden, "host_not_allowed",
				"The admin port does not answer to the name %.100q. Add that to admin.hosts in the configuration, or use localhost or an IP address.", host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func mayAskAs(admin *config.Admin, host string, r *http.Request) bool {
	if _, err := netip.ParseAddr(host); err == nil || host == "" || config.IsLocalhost(host) || host == hostName(admin.Listen) || slices.Contains(admin.Hosts, host) {
		return true
	}
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		return true
	}
	if len(admin.Tokens) == 0 {
		return false
	}
	// Such a page has no token and no cookie, so with tokens the list is optional.
	_, hasToken := identify(admin.Tokens, r)
	return hasToken || len(admin.Hosts) == 0
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}
