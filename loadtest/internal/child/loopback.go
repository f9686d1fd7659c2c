package child

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/sluice-gateway/sluice/internal/testkit/freeport"
)

// Listen takes a free port on the loopback address.
func Listen(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
}

// ReserveAddresses returns distinct loopback addresses for servers to listen on.
// Release them no sooner than they do, or another program may be given their ports.
func ReserveAddresses(n int) (addresses []string, release func(), err error) {
	var releases []func()
	releaseAll := func() {
		for _, release := range releases {
			release()
		}
	}
	for len(addresses) < n {
		port, release, err := freeport.Reserve()
		if err != nil {
			releaseAll()
			return nil, nil, fmt.Errorf("find a free port: %w", err)
		}
		releases = append(releases, release)
		if address := "127.0.0.1:" + port; !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, releaseAll, nil
}

// Get returns the body of a reply with status 200.
func Get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.300s", url, response.Status, bytes.TrimSpace(body))
	}
	return body, err
}

// Probe returns nil if a server is ready.
type Probe func(context.Context) error

// Answers is ready when a URL gives 200.
func Answers(url string) Probe {
	return func(ctx context.Context) error {
		_, err := Get(ctx, url)
		return err
	}
}

// Accepts is ready when an address takes connections.
func Accepts(address string) Probe {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
