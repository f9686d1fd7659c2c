package config

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	defaultLookupInterval = 5 * time.Second
	dnsPort               = 53
)

// DNS says how the names that stand for many replicas or exporters are looked up.
type DNS struct {
	Server   netip.AddrPort // the zero value is the system's
	Interval time.Duration
}

func readDNS(s *section, d *DNS) {
	convert(s.key("server"), &d.Server, parseNameServer)
	s.key("interval").timeout(&d.Interval)
}

func parseNameServer(s string) (netip.AddrPort, error) {
	if ip, err := netip.ParseAddr(s); err == nil {
		return netip.AddrPortFrom(ip, dnsPort), nil
	}
	server, err := netip.ParseAddrPort(s)
	if err != nil || server.Port() == 0 {
		return netip.AddrPort{}, errors.New("is not an IP address; write it like 10.96.0.10 or 127.0.0.1:8600")
	}
	return server, nil
}

// Hostname returns the name or the IP address that is dialled.
func (u URL) Hostname() string {
	host, _, _ := net.SplitHostPort(u.Addr) // parsing has joined them
	return host
}

// At returns the URL of the replica at one of the addresses that u's name stands for.
func (u URL) At(ip netip.Addr) URL {
	name, port, _ := net.SplitHostPort(u.Addr)
	u.FoundBy, u.Addr = name, net.JoinHostPort(ip.String(), port)
	return u
}

// Exporters returns the URLs of the exporters that may have the replica's devices, or why there is none.
func (g *GPU) Exporters() ([]string, error) {
	switch {
	case g == nil || g.DCGM == "":
		return nil, nil
	case g.Found != nil:
		return g.Found.URLs, g.Found.Problem
	}
	return []string{g.DCGM}, nil
}

// FoundExporters is what discovery has made of a replica's dcgm setting.
type FoundExporters struct {
	URLs    []string
	Problem error // why there are none
}

// splitDiscovered moves the entries that stand for many replicas out of Backends.
func (m *Model) splitDiscovered() {
	for _, b := range m.Backends {
		if b.Discover {
			m.Discovered = append(m.Discovered, b)
		}
	}
	m.Backends = slices.DeleteFunc(m.Backends, func(b *Backend) bool { return b.Discover })
}

// Entries returns Backends and Discovered together.
func (m *Model) Entries() []*Backend { return slices.Concat(m.Backends, m.Discovered) }

// Serves reports whether requests of a class may run on the backend.
func (b *Backend) Serves(class string) bool {
	return len(b.Classes) == 0 || slices.Contains(b.Classes, class)
}

// checkDiscovery reports settings under which replicas or their GPUs could not be told apart.
func checkDiscovery(u *backendEntry) {
	if v, given := u.given["discover"]; given && u.Discover {
		switch host := u.URL.Hostname(); {
		case net.ParseIP(host) != nil:
			v.errorf("needs a DNS name, and the url has an IP address; use a name, or remove it")
		case strings.HasPrefix(host, "_"):
			v.errorf("reads A and AAAA records, and the url has the name of SRV records; use the service's own name and port")
		}
	}
	v, given := u.given["gpu"]
	if !given {
		return
	}
	switch g := u.GPU; {
	case g.Discover && strings.HasPrefix(g.DCGM, "https:"):
		v.errorf("discovers exporters, which are read by IP address; start dcgm with http://")
	case u.Discover && (g.Devices.Pod != "" || g.Devices.Host != ""):
		v.errorf("gives one pod or host for all the discovered replicas; remove it, as each one's own is looked up")
	case !u.Discover && g.Discover && g.Devices.Pod == "" && g.Devices.Host == "":
		v.errorf("discovers exporters, but does not say which has this replica's GPUs; add pod or host")
	}
}
