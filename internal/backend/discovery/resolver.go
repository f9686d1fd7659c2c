package discovery

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
)

type resolver struct{ *net.Resolver }

// newResolver returns one that asks a server, or the system's if that is the zero value.
func newResolver(server netip.AddrPort) resolver {
	// Without StrictErrors, a timeout under one search domain could end as "no such host" under the next.
	r := &net.Resolver{PreferGo: true, StrictErrors: true}
	if server.IsValid() {
		r.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.String())
		}
	}
	return resolver{r}
}

// addresses returns a name's IPv4 addresses, or else its IPv6 ones. With both, a dual-stack pod would be two replicas.
func (r resolver) addresses(ctx context.Context, name string) ([]netip.Addr, error) {
	for _, network := range []string{"ip4", "ip6"} {
		addresses, err := r.LookupNetIP(ctx, network, name)
		if err = failure(err); err != nil {
			return nil, err
		}
		if len(addresses) > 0 {
			for i, ip := range addresses {
				addresses[i] = ip.Unmap()
			}
			slices.SortFunc(addresses, netip.Addr.Compare)
			return slices.Compact(addresses), nil
		}
	}
	return nil, nil
}

// pod names a Kubernetes pod. The zero value is none.
type pod struct{ name, namespace string }

// pod reads the reverse record of a headless Service's endpoint, HOSTNAME.SERVICE.NAMESPACE.svc.ZONE.
func (r resolver) pod(ctx context.Context, ip netip.Addr) (pod, error) {
	names, err := r.LookupAddr(ctx, ip.String())
	slices.Sort(names)
	// For a pod that has no host name, CoreDNS makes one from its address.
	madeUp := strings.NewReplacer(".", "-", ":", "-").Replace(ip.String())
	for _, name := range names {
		if labels := strings.Split(strings.ToLower(name), "."); len(labels) > 4 && labels[3] == "svc" && labels[0] != madeUp {
			return pod{name: labels[0], namespace: labels[2]}, nil
		}
	}
	return pod{}, failure(err)
}

// failure returns nil for an answer that there are no such records.
func failure(err error) error {
	if _, otherFamily := errors.AsType[*net.AddrError](err); otherFamily {
		return nil // the hosts file has the name, with no address of this kind
	}
	lookup, ok := errors.AsType[*net.DNSError](err)
	switch {
	case !ok:
		return err
	case lookup.IsNotFound:
		return nil
	}
	return errors.New(lookup.Err) // the rest names the system's server, even if another was asked
}
