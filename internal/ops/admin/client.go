package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// Client calls the admin API.
type Client struct {
	base  string
	token string
	http  *http.Client
}

// ReplyError is an error that the API gave.
type ReplyError struct {
	Status  int
	Message string
	Param   string // the parameter or field at fault, if it names one
}

func (e *ReplyError) Error() string { return e.Message }

// NewClient returns a Client of the admin port at base, whose scheme may be left out.
func NewClient(base, token string) *Client {
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = 5 * time.Minute
	return &Client{base: strings.TrimSuffix(base, "/"), token: strings.TrimSpace(token), http: &http.Client{Transport: transport}}
}

// NewLocalClient returns a Client that reads a ledger directly. It runs the API's own handlers, so it gives the
// same replies as a gateway would. Settings that cfg lacks are taken from what a gateway last stored in the
// ledger.
func NewLocalClient(reader *ledger.Reader, cfg *config.Config, clock clock.Clock) *Client {
	routes := newRouter(func() *config.Config { return cfg }, reader, clock)
	return &Client{base: "http://ledger", http: &http.Client{Transport: inProcess{routes}}}
}

// Close closes the Client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func call[T any](ctx context.Context, c *Client, method, path string, body []byte) (reply T, err error) {
	text, _, err := c.do(ctx, method, path, body)
	if err == nil && json.Unmarshal(text, &reply) != nil {
		err = fmt.Errorf("%s does not answer as a Sluice admin port does; check --admin", c.base)
	}
	return reply, err
}

func (c *Client) do(ctx context.Context, method, path string, body []byte) ([]byte, http.Header, error) {
	response, err := c.send(ctx, method, path, nil, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return text, response.Header, err
}

// roundTrip sends a request, and returns the reply whatever its status.
func (c *Client) roundTrip(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, fmt.Errorf("--admin is not a URL such as http://127.0.0.1:4101: %w", errors.Unwrap(err))
	}
	maps.Copy(request.Header, header)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no gateway answers at %s (%w); start one, or name its admin port with --admin", request.URL.Host, errors.Unwrap(err))
	}
	return response, nil
}

// send is like roundTrip, but turns any status other than 200 into an error. The caller must close the reply's
// body.
func (c *Client) send(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	response, err := c.roundTrip(ctx, method, path, header, body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	_, host, _ := strings.Cut(c.base, "://")
	if response.Header.Get("X-Request-Id") != "" && response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("%s is an application port; name the admin port with --admin", host)
	}
	var reply struct {
		Error struct{ Message, Param string }
	}
	if json.NewDecoder(response.Body).Decode(&reply) != nil || reply.Error.Message == "" {
		return nil, fmt.Errorf("%s answered %s; check --admin", host, response.Status)
	}
	return nil, &ReplyError{response.StatusCode, reply.Error.Message, reply.Error.Param}
}

// withoutTimeout returns a Client that waits for a reply however long the work takes.
func (c *Client) withoutTimeout() *Client {
	transport, remote := c.http.Transport.(*http.Transport)
	if !remote {
		return c
	}
	transport = transport.Clone()
	transport.ResponseHeaderTimeout, transport.DisableKeepAlives = 0, true
	return &Client{base: c.base, token: c.token, http: &http.Client{Transport: transport}}
}
