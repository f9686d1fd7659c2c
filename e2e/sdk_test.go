//go:build unix

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/sluice-gateway/sluice/meter"
)

const teamKey = "sk-support-0123456789abcdef"

func TestLlamaCpp(t *testing.T) { t.Parallel(); testEngine(t, llamaCpp) }
func TestVLLM(t *testing.T)     { t.Parallel(); testEngine(t, vllm) }

// sdkSuite is the official client, a gateway and a real engine.
type sdkSuite struct {
	engine  *realEngine
	site    site
	gateway *gateway
	sdk     openai.Client
}

func testEngine(t *testing.T, kind engineKind) {
	s := &sdkSuite{engine: startEngine(t, kind)}
	s.site = newSite(t, `
models:
  tiny:
    backends: [{url: %q}]
    price: {input: 1, cached_input: 0.1, output: 2}
teams:
  support: {keys: [%s]}
`, s.engine.url, teamKey)
	s.gateway = s.site.serve()
	s.sdk = newSDK(s.gateway, teamKey)

	t.Run("chat", s.chat)
	t.Run("streaming", s.streaming)
	t.Run("tool calls", s.toolCalls)
	t.Run("responses", s.responses)
	t.Run("errors", s.errors)
	t.Run("repeated prompt", s.repeatedPrompt)
	t.Run("cancellation", s.cancellation)
	t.Run("backend flag alone", s.backendAlone)
	t.Run("probe", s.probe)

	s.gateway.stop()
	if log := s.gateway.log.String(); strings.Contains(log, teamKey) || strings.Contains(log, greeting) {
		t.Error("the log holds a key or a prompt")
	}
}

func newSDK(g *gateway, key string) openai.Client {
	return openai.NewClient(option.WithBaseURL(g.url+"/v1"), option.WithAPIKey(key), option.WithMaxRetries(0), option.WithRequestTimeout(2*patience))
}

const greeting = "Good morning to you"

func chatOf(prompt string, tokens int64) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: "tiny", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
		MaxCompletionTokens: openai.Int(tokens), Temperature: openai.Float(0),
	}
}

// track returns an option that marks a request, and a function that waits for
// its record. A request that is cancelled early never learns its id.
func track(t *testing.T, g *gateway) (option.RequestOption, func() meter.Record) {
	task := rand.Text()
	return option.WithHeader("x-sluice-task", task), func() (found meter.Record) {
		t.Helper()
		eventually(t, "the request has a record", func() bool {
			var page struct{ Data []meter.Record }
			if _, body := get(g.adminURL + "/api/v1/records"); json.Unmarshal([]byte(body), &page) != nil {
				t.Fatalf("the records are %s", body)
			}
			for _, found = range page.Data {
				if found.Task == task {
					return true
				}
			}
			return false
		})
		return found
	}
}

// complete returns an answer as the client puts it together, and its record.
func (s *sdkSuite) complete(t *testing.T, chat openai.ChatCompletionNewParams, streamed bool) (*openai.ChatCompletion, meter.Record) {
	t.Helper()
	mark, record := track(t, s.gateway)
	if !streamed {
		answer, err := s.sdk.Chat.Completions.New(t.Context(), chat, mark)
		if err != nil {
			t.Fatal(err)
		}
		return answer, record()
	}
	stream := s.sdk.Chat.Completions.NewStreaming(t.Context(), chat, mark)
	defer stream.Close()
	var answer openai.ChatCompletionAccumulator
	for stream.Next() {
		if !answer.AddChunk(stream.Current()) {
			t.Fatalf("the client can't use the chunk %s", stream.Current().RawJSON())
		}
	}
	if err := stream.Err(); err != nil {
		t.Fatal(err)
	}
	return &answer.ChatCompletion, record()
}

// wantUsage checks a record against the usage that the engine gave the client.
func wantUsage(t *testing.T, record meter.Record, prompt, cached, output int64) {
	t.Helper()
	tokens := meter.Tokens{Prompt: prompt, Cached: cached, Output: output}
	cost := meter.USD(1000*(prompt-cached) + 100*cached + 2000*output)
	if prompt == 0 || record.Result != meter.Answered || record.UsageSource != meter.Reported || record.Tokens != tokens || record.Cost.Value.Total() != cost {
		t.Errorf("want an answer with %+v for $%s, got %s", tokens, cost, record.AppendJSON(nil))
	}
}

func wantChatUsage(t *testing.T, record meter.Record, usage openai.CompletionUsage) {
	t.Helper()
	wantUsage(t, record, usage.PromptTokens, usage.PromptTokensDetails.CachedTokens, usage.CompletionTokens)
}

func (s *sdkSuite) chat(t *testing.T) {
	var response *http.Response
	mark, recorded := track(t, s.gateway)
	answer, err := s.sdk.Chat.Completions.New(t.Context(), chatOf(greeting, 8), mark, option.WithResponseInto(&response))
	if err != nil {
		t.Fatal(err)
	}
	if choice := answer.Choices[0]; choice.Message.Content == "" || choice.FinishReason != "length" || answer.Model != "tiny" {
		t.Errorf("the answer is %s", answer.RawJSON())
	}
	record := recorded()
	wantChatUsage(t, record, answer.Usage)
	id, cost := response.Header.Get("X-Request-Id"), response.Header.Get("X-Sluice-Cost-Usd")
	if id != record.ID || cost != record.Cost.Value.Total().String() || record.Team != "support" {
		t.Errorf("the headers say %s and $%s, and the record %s", id, cost, record.AppendJSON(nil))
	}
}

func (s *sdkSuite) streaming(t *testing.T) {
	chat := chatOf(greeting, 8)
	answer, record := s.complete(t, chat, true)
	if choice := answer.Choices[0]; choice.Message.Content == "" || choice.FinishReason != "length" {
		t.Errorf("the answer is %+v", choice)
	}
	if answer.Usage.TotalTokens != 0 {
		t.Error("the client got usage that it did not ask for")
	}
	if record.UsageSource != meter.Reported || record.Tokens.Output != 8 || !record.TTFT.Known || !record.TBTMean.Known {
		t.Errorf("the stream was not metered: %s", record.AppendJSON(nil))
	}

	chat.StreamOptions.IncludeUsage = openai.Bool(true)
	answer, record = s.complete(t, chat, true)
	wantChatUsage(t, record, answer.Usage)
}

func (s *sdkSuite) toolCalls(t *testing.T) {
	chat := chatOf(greeting, 100)
	// The weights are random, so the grammar must leave the model next to no choice.
	chat.Tools = []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
		Name: "get_weather",
		Parameters: openai.FunctionParameters{
			"type": "object", "required": []string{"city"}, "additionalProperties": false,
			"properties": map[string]any{"city": map[string]any{"type": "string", "enum": []string{"Paris", "Oslo"}}},
		},
	})}
	chat.SetExtraFields(s.engine.forceTool)
	for _, streamed := range []bool{false, true} {
		t.Run(fmt.Sprint("streamed=", streamed), func(t *testing.T) {
			answer, record := s.complete(t, chat, streamed)
			message := answer.Choices[0].Message
			if len(message.ToolCalls) == 0 {
				t.Fatalf("no tool was called, and the text is %q", message.Content)
			}
			message.ToolCalls = message.ToolCalls[:1] // llama.cpp goes on calling until it is cut off
			call := message.ToolCalls[0]
			var arguments struct{ City string }
			if err := json.Unmarshal([]byte(call.Function.Arguments), &arguments); err != nil || call.Function.Name != "get_weather" || arguments.City == "" {
				t.Errorf("the call is %s(%s)", call.Function.Name, call.Function.Arguments)
			}
			if record.Result != meter.Answered || record.Tokens.Output == 0 || record.TTFT.Known != streamed {
				t.Errorf("the record is %s", record.AppendJSON(nil))
			}

			next := chatOf(greeting, 4)
			next.Tools = chat.Tools
			next.Messages = append(next.Messages, message.ToParam(), openai.ToolMessage("Sunny", call.ID))
			if _, after := s.complete(t, next, streamed); after.Tokens.Prompt <= record.Tokens.Prompt {
				t.Errorf("the prompt with the tool's result has %d tokens, and the one before it %d", after.Tokens.Prompt, record.Tokens.Prompt)
			}
		})
	}
}

func (s *sdkSuite) responses(t *testing.T) {
	params := responses.ResponseNewParams{
		Model: "tiny", MaxOutputTokens: openai.Int(8),
		Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(greeting)},
	}
	mark, record := track(t, s.gateway)
	answer, err := s.sdk.Responses.New(t.Context(), params, mark)
	if err != nil || answer.OutputText() == "" {
		t.Fatalf("the answer is %+v, with the error %v", answer, err)
	}
	wantUsage(t, record(), answer.Usage.InputTokens, answer.Usage.InputTokensDetails.CachedTokens, answer.Usage.OutputTokens)

	mark, record = track(t, s.gateway)
	stream := s.sdk.Responses.NewStreaming(t.Context(), params, mark)
	defer stream.Close()
	var text strings.Builder
	var last responses.ResponseStreamEventUnion
	for stream.Next() {
		if last = stream.Current(); last.Type == "response.output_text.delta" {
			text.WriteString(last.Delta)
		}
	}
	if stream.Err() != nil || text.Len() == 0 || last.Type != "response.completed" {
		t.Fatalf("the stream gave %q, and ended with %s and the error %v", &text, last.RawJSON(), stream.Err())
	}
	usage := last.Response.Usage
	wantUsage(t, record(), usage.InputTokens, usage.InputTokensDetails.CachedTokens, usage.OutputTokens)
}

func (s *sdkSuite) errors(t *testing.T) {
	unknown := chatOf(greeting, 8)
	unknown.Model = "huge"
	for _, c := range []struct {
		name, key  string
		chat       openai.ChatCompletionNewParams
		status     int
		code, says string
	}{
		{"context length", teamKey, chatOf(strings.Repeat(" the", 9000), 8), http.StatusBadRequest, "", "8192"},
		{"unknown model", teamKey, unknown, http.StatusNotFound, "model_not_found", "huge"},
		{"bad key", "sk-wrong", chatOf(greeting, 8), http.StatusUnauthorized, "invalid_api_key", "key"},
	} {
		t.Run(c.name, func(t *testing.T) {
			sdk := newSDK(s.gateway, c.key)
			mark, recorded := track(t, s.gateway)
			_, plain := sdk.Chat.Completions.New(t.Context(), c.chat, mark)
			stream := sdk.Chat.Completions.NewStreaming(t.Context(), c.chat)
			defer stream.Close()
			for _, err := range []error{plain, stream.Err()} {
				refusal, ok := errors.AsType[*openai.Error](err)
				if !ok || refusal.StatusCode != c.status || c.code != "" && refusal.Code != c.code || !strings.Contains(refusal.Message, c.says) {
					t.Errorf("got %v, want %d %s about %q", err, c.status, c.code, c.says)
				}
			}
			if c.key != teamKey {
				return // nobody's request has no record
			}
			if record := recorded(); record.Result != meter.Invalid || record.Status != c.status || record.Cost.Value.Total() != 0 {
				t.Errorf("the record is %s", record.AppendJSON(nil))
			}
		})
	}
}

func (s *sdkSuite) repeatedPrompt(t *testing.T) {
	chat := chatOf(rand.Text()+strings.Repeat(" the name of a block", 400), 8)
	chat.StreamOptions.IncludeUsage = openai.Bool(true)
	send := func(name string) meter.Record {
		answer, record := s.complete(t, chat, true)
		wantChatUsage(t, record, answer.Usage)
		t.Logf("%s: %d of %d tokens cached (%s), TTFT %s, $%s", name,
			record.Tokens.Cached, record.Tokens.Prompt, record.CacheSource, record.TTFT.Value.Round(time.Millisecond), record.Cost.Value.Total())
		return record
	}
	cold, warm := send("cold"), send("warm")
	if cold.Tokens.Cached > cold.Tokens.Prompt/10 || warm.Tokens.Cached < warm.Tokens.Prompt*9/10 || warm.CacheSource != meter.Reported {
		t.Error("want a miss, and then a hit that the engine reported")
	}
	if warm.TTFT.Value >= cold.TTFT.Value || warm.Cost.Value.Total() >= cold.Cost.Value.Total() {
		t.Error("want the hit to be quicker and cheaper")
	}
}

func (s *sdkSuite) cancellation(t *testing.T) {
	const tokens = 8000
	e := s.engine
	for _, streamed := range []bool{true, false} {
		t.Run(fmt.Sprint("streamed=", streamed), func(t *testing.T) {
			before := e.metric(t, e.tokensMade)
			mark, recorded := track(t, s.gateway)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended := make(chan error, 1)
			var chunks atomic.Int64
			go func() {
				chat, endless := chatOf(greeting, tokens), option.WithJSONSet("ignore_eos", true)
				if !streamed {
					_, err := s.sdk.Chat.Completions.New(ctx, chat, mark, endless)
					ended <- err
					return
				}
				stream := s.sdk.Chat.Completions.NewStreaming(ctx, chat, mark, endless)
				defer stream.Close()
				for stream.Next() {
					chunks.Add(1)
				}
				ended <- stream.Err()
			}()
			eventually(t, "the engine is answering", func() bool {
				return e.metric(t, e.tokensMade) > before+20 && (!streamed || chunks.Load() > 2)
			})
			cancel()
			if err := <-ended; !errors.Is(err, context.Canceled) {
				t.Fatalf("the call ended with %v", err)
			}

			record := recorded()
			if record.Result != meter.Cancelled || streamed && record.Tokens.Output == 0 {
				t.Errorf("the record is %s", record.AppendJSON(nil))
			}
			poll(t, "the engine has stopped", e.quiet, patience, func() bool { return e.metric(t, e.openRequests) == 0 })
			made := e.metric(t, e.tokensMade) - before
			t.Logf("the engine made %.0f of %d tokens, and the record has %d", made, tokens, record.Tokens.Output)
			if made > tokens/2 {
				t.Error("the engine went on after the client had left")
			}
		})
	}
}

func (s *sdkSuite) backendAlone(t *testing.T) {
	g := serve(t, "--backend", s.engine.url)
	sdk := newSDK(g, "any key")
	models, err := sdk.Models.List(t.Context())
	if err != nil || len(models.Data) != 1 || models.Data[0].ID != "tiny" {
		t.Fatalf("the models are %+v, with the error %v", models, err)
	}
	mark, recorded := track(t, g)
	if _, err := sdk.Chat.Completions.New(t.Context(), chatOf(greeting, 8), mark); err != nil {
		t.Fatal(err)
	}
	if record := recorded(); record.Team != "default" || record.Tokens.Output != 8 || record.Cost.Known {
		t.Errorf("want the team default, tokens and no cost, got %s", record.AppendJSON(nil))
	}
	wantText(t, g.status(), "  "+s.engine.name+"  ")
	g.stop()
}

func (s *sdkSuite) probe(t *testing.T) {
	wantText(t, sluice(t, "check", "--config", s.site.config, "--probe"), "ok: tiny on ", s.engine.name+" serving tiny", "hit the cache")
}
