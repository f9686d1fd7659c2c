package engine

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/config"
)

const key = "secret"

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// serving returns a client of a backend under /base that has one route, behind a key.
func serving(t *testing.T, route string, status int, body string) *upstream.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/base"+route || r.Header.Get("Authorization") != "Bearer "+key {
			t.Errorf("unexpected request for %s with %q", r.URL, r.Header.Get("Authorization"))
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	url, err := config.ParseURL(server.URL + "/base/v1")
	if err != nil {
		t.Fatal(err)
	}
	client := upstream.NewClient(url, nil)
	t.Cleanup(client.Close)
	return client
}

func TestList(t *testing.T) {
	for _, c := range []struct {
		data   string
		kind   *Kind
		models []Model
	}{
		{`{"id":"a","owned_by":"vllm","max_model_len":8192},{"id":"lora","owned_by":"vllm","max_model_len":null}`, vllm, []Model{{"a", 8192}, {"lora", 0}}},
		{`{"id":"a","owned_by":"tensorrt_llm"}`, tensorRT, []Model{{"a", 0}}},
		{`{"id":"a","owned_by":"sglang","max_model_len":9}`, sglang, []Model{{"a", 9}}},
		{`{"id":"a","owned_by":"llamacpp","meta":{"n_ctx":512,"n_ctx_train":8192}}`, llamaCPP, []Model{{"a", 512}}},
		{`{"id":"a","owned_by":"system"},{"id":"b"},{}`, OpenAI, []Model{{"a", 0}, {"b", 0}}},
		{`{"max_model_len":"long","meta":[],"id":"a","owned_by":"vllm"},7`, vllm, []Model{{"a", 0}}},
		{``, OpenAI, nil},
	} {
		got, err := List(bounded(t), serving(t, "/v1/models", http.StatusOK, `{"data":[`+c.data+"]}"), key)
		if err != nil || got.Kind != c.kind || !slices.Equal(got.Models, c.models) {
			t.Errorf("%s: got %+v, %v (%v)", c.data, got.Kind, got.Models, err)
		}
	}
}

func TestAnAnswerThatIsNoListStillShowsLife(t *testing.T) {
	for _, body := range []string{``, `<html>`, `{}`, `[]`, `{"data":null}`, `{"data":"x"}`, `{"data":[{"id":"a"}`} {
		if _, err := List(bounded(t), serving(t, "/v1/models", http.StatusOK, body), key); !errors.Is(err, errNoModelList) || !Alive(err) {
			t.Errorf("%q: got %v", body, err)
		}
	}
}

func TestHealth(t *testing.T) {
	for status, alive := range map[int]bool{200: true, 401: true, 404: true, 500: false, 503: false} {
		err := vllm.Health(bounded(t), serving(t, "/health", status, ""), key)
		if Alive(err) != alive || (err == nil) != (status == http.StatusOK) {
			t.Errorf("%d: got %v, alive: %t", status, err, Alive(err))
		}
		if err != nil && strings.Contains(err.Error(), "api_key") != (status == http.StatusUnauthorized) {
			t.Errorf("%d: the wrong advice in %q", status, err)
		}
	}
	if Alive(io.ErrUnexpectedEOF) {
		t.Error("a broken connection counts as alive")
	}
}

func TestAProviderIsKnownByTheOwnerOfItsModels(t *testing.T) {
	for data, want := range map[string]bool{
		`{"id":"ft:a","owned_by":"acme"},{"id":"a","owned_by":"system"}`: true,
		`{"id":"meta/llama","owned_by":"system","root":"meta/llama"}`:    false,
		`{"id":"a","owned_by":"library"}`:                                false,
	} {
		got, err := List(bounded(t), serving(t, "/v1/models", http.StatusOK, `{"data":[`+data+"]}"), key)
		if err != nil || IsProvider(new(config.Backend), got) != want {
			t.Errorf("%s: got %+v (%v)", data, got, err)
		}
	}
}

func TestResolve(t *testing.T) {
	a, b := Model{"a", 1}, Model{"b", 2}
	one, two := Catalog{Models: []Model{b}}, Catalog{Models: []Model{b, a}}
	unlisted, lacking := Naming{Model: Model{ID: "x"}, Unlisted: true}, Naming{Model: Model{ID: "x"}, Unlisted: true, Lacking: true}
	for what, c := range map[string]struct {
		kind    *Kind
		catalog Catalog
		name    Name
		sharers []Name
		want    Naming
	}{
		"listed":                          {vllm, two, Name{"a", ""}, nil, Naming{Model: a}},
		"configured":                      {vllm, two, Name{"a", "b"}, nil, Naming{Model: b}},
		"not among several":               {vllm, two, Name{"x", ""}, nil, lacking},
		"not among a provider's":          {OpenAI, two, Name{"x", ""}, nil, unlisted},
		"a lone model":                    {vllm, one, Name{"x", ""}, nil, Naming{Model: b}},
		"a lone model under two names":    {vllm, one, Name{"x", ""}, []Name{{"y", ""}}, Naming{Model: b, AlsoServes: "y"}},
		"a lone model that another has":   {vllm, one, Name{"x", ""}, []Name{{"y", "b"}}, lacking},
		"the same at a provider":          {OpenAI, one, Name{"x", ""}, []Name{{"b", ""}}, unlisted},
		"configured, for vLLM to load":    {vllm, one, Name{"a", "x"}, []Name{{"b", ""}}, unlisted},
		"configured, beside the base":     {sglang, one, Name{"a", "x"}, []Name{{"b", ""}}, lacking},
		"a second name for llama.cpp":     {llamaCPP, one, Name{"x", ""}, []Name{{"b", ""}}, Naming{Model: b}},
		"configured, where any name does": {llamaCPP, one, Name{"b", "x"}, nil, unlisted},
		"no list":                         {vllm, Catalog{}, Name{"x", ""}, nil, Naming{Model: Model{ID: "x"}}},
	} {
		if got := c.kind.Resolve(c.catalog, c.name, Neighbours{Sharers: c.sharers}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", what, got, c.want)
		}
	}
	if got := two.IDs(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("ids: got %v", got)
	}
}
