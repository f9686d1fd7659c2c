package discovery

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
)

var errNoPod = errors.New("its GPUs can't be found, as no exporter has its address and DNS does not name its pod; " +
	"run the engines as a StatefulSet, or turn on CoreDNS's endpoint_pod_names")

// Expand returns a copy of a configuration whose Backends have every replica of the last Resolve.
func (f *Finder) Expand(cfg *config.Config) *config.Config {
	expanded := *cfg
	expanded.Models = make([]*config.Model, len(cfg.Models))
	for i, m := range cfg.Models {
		model := *m
		model.Backends = nil
		for _, entry := range m.Entries() {
			model.Backends = append(model.Backends, f.replicasOf(entry)...)
		}
		expanded.Models[i] = &model
	}
	return &expanded
}

func (f *Finder) replicasOf(entry *config.Backend) (replicas []*config.Backend) {
	exporters := f.exportersOf(entry.GPU)
	if !entry.Discover {
		fixed := *entry
		if exporters != nil {
			fixed.GPU = new(*entry.GPU)
			fixed.GPU.Found = &exporters.FoundExporters
		}
		return []*config.Backend{&fixed}
	}
	for _, ip := range f.last()[entry.URL.Hostname()].addresses {
		replica := *entry
		replica.Discover, replica.URL, replica.Name = false, entry.URL.At(ip), entry.Name+"@"+ip.String()
		if exporters != nil {
			replica.GPU = exporters.locate(*entry.GPU, ip, f.pods[ip].pod)
		}
		replicas = append(replicas, &replica)
	}
	return replicas
}

// exporters holds the exporters that one dcgm setting resolves to.
type exporters struct {
	config.FoundExporters
	addresses []netip.Addr // one for each URL, if they were discovered
}

func (f *Finder) exportersOf(g *config.GPU) *exporters {
	switch {
	case g == nil || g.DCGM == "":
		return nil
	case !g.Discover:
		return &exporters{FoundExporters: config.FoundExporters{URLs: []string{g.DCGM}}}
	}
	page := exporterURL(g)
	name, port := page.Hostname(), page.Port()
	found := &exporters{addresses: f.last()[name].addresses}
	for _, ip := range found.addresses {
		page.Host = strings.TrimSuffix(net.JoinHostPort(ip.String(), port), ":")
		found.URLs = append(found.URLs, page.String())
	}
	if len(found.URLs) == 0 {
		found.Problem = fmt.Errorf("its exporters' name, %s, has no addresses", name)
	}
	return found
}

// locate says where a discovered replica's devices are: at the exporter on its own
// address, or else at whichever shows its pod. It never guesses, since a wrong
// sample would be taken for a measurement.
func (e *exporters) locate(g config.GPU, ip netip.Addr, of pod) *config.GPU {
	switch i, beside := slices.BinarySearchFunc(e.addresses, ip, netip.Addr.Compare); {
	case beside:
		g.Found = &config.FoundExporters{URLs: e.URLs[i : i+1]}
	case of == pod{} && e.Problem == nil:
		g.Found = &config.FoundExporters{Problem: errNoPod}
	default:
		g.Found, g.Devices.Pod, g.Devices.Namespace = &e.FoundExporters, of.name, of.namespace
	}
	return &g
}

func exporterURL(g *config.GPU) *url.URL {
	page, _ := url.Parse(g.DCGM) // the configuration has checked it
	return page
}
