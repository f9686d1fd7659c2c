package gpu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	scrapeTimeout = 5 * time.Second
	maxPageBytes  = 16 << 20
)

// NewClient returns a client for exporters, which reaches only the address that it is given.
func NewClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Scrape returns the devices of the exporter at address, of which there is at least one.
func Scrape(ctx context.Context, client *http.Client, address string) ([]Device, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, scrapeTimeout, fmt.Errorf("it did not answer within %v", scrapeTimeout))
	defer cancel()
	page, err := fetch(ctx, client, address)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the address, whose query may hold a secret
	}
	if err != nil {
		return nil, fmt.Errorf("its exporter can't be read: %w", err)
	}
	devices := Parse(page)
	if len(devices) == 0 {
		return nil, fmt.Errorf("its exporter shows no GPU with %[1]s%[2]s or %[1]s%[3]s, by these names or the newer ones; check that dcgm is the address of dcgm-exporter's metrics",
			fieldPrefix, engineActive, utilisation)
	}
	return devices, nil
}

func fetch(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	page, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes+1))
	if len(page) > maxPageBytes {
		return nil, fmt.Errorf("its page is over %d MiB", maxPageBytes>>20)
	}
	return page, err
}
