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
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/status"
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

// NewLocalClient returns a Client that reads a ledger directly. It runs the
// API's own handlers, so it gives the same replies as a gateway would. What
// cfg leaves out is as a gateway last told the ledger.
func NewLocalClient(reader *ledger.Reader, cfg *config.Config) *Client {
	routes := newRouter(func() *config.Config { return cfg }, reader)
	return &Client{base: "http://ledger", http: &http.Client{Transport: inProcess{routes}}}
}

// Close closes the Client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Status returns the gateway's state.
func (c *Client) Status(ctx context.Context) (status.Status, error) {
	return call[status.Status](ctx, c, http.MethodGet, "/api/v1/status", nil)
}

// Degrade sets a model's level, and returns its new state.
func (c *Client) Degrade(ctx context.Context, request DegradeRequest) (status.Degraded, error) {
	body, _ := json.Marshal(request) // strings always encode
	return call[status.Degraded](ctx, c, http.MethodPut, "/api/v1/degrade", body)
}

// Rules returns the learned and the suggested rules.
func (c *Client) Rules(ctx context.Context) (List[status.Rule], error) {
	return call[List[status.Rule]](ctx, c, http.MethodGet, "/api/v1/rules", nil)
}

// SwitchRule turns a rule on or off, and returns its new state.
func (c *Client) SwitchRule(ctx context.Context, id string, on bool) (status.Rule, error) {
	body, _ := json.Marshal(ruleSwitch{&on}) // booleans always encode
	return call[status.Rule](ctx, c, http.MethodPut, "/api/v1/rules/"+url.PathEscape(id), body)
}

// Page is some records as the gateway wrote them, with any fields that are
// newer than this program.
type Page struct {
	Data []json.RawMessage `json:"data"`
	Next string            `json:"next"`
}

// Records returns a page of records, newest first.
func (c *Client) Records(ctx context.Context, query url.Values) (Page, error) {
	return call[Page](ctx, c, http.MethodGet, "/api/v1/records?"+query.Encode(), nil)
}

// Record returns one record, as the gateway wrote it.
func (c *Client) Record(ctx context.Context, id string) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, http.MethodGet, "/api/v1/records/"+url.PathEscape(id), nil)
}

// Tail returns a page of records in the order that they entered the ledger.
func (c *Client) Tail(ctx context.Context, query url.Values) (Page, error) {
	return call[Page](ctx, c, http.MethodGet, "/api/v1/tail?"+query.Encode(), nil)
}

// Report returns a report in the format that the query names.
func (c *Client) Report(ctx context.Context, name string, query url.Values) ([]byte, error) {
	text, _, err := c.JudgedReport(ctx, name, query)
	return text, err
}

// JudgedReport is Report with the verdict, which is nil if the reply has none.
func (c *Client) JudgedReport(ctx context.Context, name string, query url.Values) ([]byte, *report.Verdict, error) {
	text, header, err := c.do(ctx, http.MethodGet, "/api/v1/reports/"+url.PathEscape(name)+"?"+query.Encode(), nil)
	judged, judgedErr := strconv.Atoi(header.Get(judgedHeader))
	breached, breachedErr := strconv.Atoi(header.Get(breachedHeader))
	if judgedErr != nil || breachedErr != nil {
		return text, nil, err
	}
	return text, &report.Verdict{Judged: judged, Breached: breached}, err
}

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

// roundTrip returns any reply.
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

// send returns a reply that is a success, with its body still to be read and closed.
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
