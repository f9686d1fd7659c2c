package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/cache"
)

const (
	longestThought = 7 * time.Second

	firstFlood = 15 * time.Second
	// floodEvery leaves the level time to come down, which it does at most once a minute.
	floodEvery = 80 * time.Second
	// A batch call has no objective, so its wait can't move the level. A flood's urgent calls do.
	floodCalls, urgentCalls = 40, 10
)

type chatRequest struct {
	Model     string            `json:"model"`
	Messages  []message         `json:"messages"`
	Tools     []json.RawMessage `json:"tools,omitempty"`
	MaxTokens int               `json:"max_tokens"`
	Stream    bool              `json:"stream"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// application is a team's software, which calls the gateway.
type application struct {
	*team
	clock      clock.Clock
	client     *http.Client
	gatewayURL string
	system     string
	toolbox    []json.RawMessage
}

// send works through the gateway until ctx ends.
func (t *team) send(ctx context.Context, c clock.Clock, gatewayURL string) {
	a := &application{team: t, clock: c, client: &http.Client{Transport: new(http.Transport)}, gatewayURL: gatewayURL, system: t.fixedText()}
	defer a.client.CloseIdleConnections()
	for i := range t.tools {
		a.toolbox = append(a.toolbox, fmt.Appendf(nil, `{"type":"function","function":{"name":"tool_%02d","description":%q,`+
			`"parameters":{"type":"object","properties":{"query":{"type":"string"}}}}}`, i, words(30)))
	}

	var callers sync.WaitGroup
	defer callers.Wait()
	for range t.live.callers {
		callers.Go(func() {
			for wait := rand.N(time.Second); clock.Sleep(ctx, wait); wait = rand.N(longestThought) {
				// An answer under way may finish, so that the last meters have it.
				a.doTask(ctx, context.WithoutCancel(ctx), t.Class)
			}
		})
	}
	for wait := firstFlood; t.Floods && clock.Sleep(ctx, wait); wait = floodEvery {
		for range floodCalls {
			callers.Go(func() { a.doTask(ctx, ctx, t.Class) })
		}
		for i := 0; i < urgentCalls && clock.Sleep(ctx, 100*time.Millisecond); i++ {
			callers.Go(func() { a.doTask(ctx, ctx, "standard") })
		}
	}
}

// doTask holds one conversation and reports its outcome. It starts no call
// after ctx has ended, and abandons an open call when the calls context ends.
func (a *application) doTask(ctx, calls context.Context, class string) {
	task := fmt.Sprintf("%s-%08x", a.Name, rand.Uint32())
	header := http.Header{
		"X-Sluice-Task": {task}, "X-Sluice-Class": {class}, "X-Sluice-Tags": {"feature=" + a.features[rand.IntN(len(a.features))]},
	}
	chat := chatRequest{Model: a.model, Messages: []message{{Role: "system"}}, Stream: true}
	for turn := range a.turns {
		if turn > 0 && !clock.Sleep(ctx, rand.N(longestThought)) {
			return
		}
		chat.Messages[0].Content = a.systemPrompt()
		chat.Messages = append(chat.Messages, message{"user", words(a.live.userWords)})
		chat.Tools, chat.MaxTokens = shuffled(a.toolbox), answerTokens-1+rand.IntN(40) // a few are cut off
		answer := textOf(a.post(calls, "/v1/chat/completions", header, chat))
		if answer == "" {
			return // the failure shows in the meters
		}
		chat.Messages = append(chat.Messages, message{"assistant", answer})
	}
	a.post(calls, "/v1/outcomes", http.Header{}, struct {
		Task    string `json:"task"`
		Success bool   `json:"success"`
	}{task, rand.Float64() < a.passRate})
}

func (a *application) systemPrompt() string {
	if a.ChangingLine == nil {
		return a.system
	}
	value := words(4)
	if a.ChangingLine.slot == cache.SlotTime {
		value = a.clock.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	}
	return a.ChangingLine.label + value + "\n" + a.system
}

// post returns as much of the reply as came.
func (a *application) post(ctx context.Context, path string, header http.Header, value any) []byte {
	body, _ := json.Marshal(value) // plain values always encode
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.gatewayURL+path, bytes.NewReader(body))
	if err != nil {
		return nil
	}
	request.Header = header.Clone()
	request.Header.Set("Authorization", "Bearer "+a.Key)
	response, err := a.client.Do(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return reply
}

func textOf(events []byte) string {
	var answer strings.Builder
	for line := range bytes.Lines(events) {
		var chunk struct{ Choices []struct{ Delta message } }
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok && json.Unmarshal(data, &chunk) == nil && len(chunk.Choices) > 0 {
			answer.WriteString(chunk.Choices[0].Delta.Content)
		}
	}
	return answer.String()
}

func shuffled(tools []json.RawMessage) []json.RawMessage {
	mixed := make([]json.RawMessage, len(tools))
	for to, from := range rand.Perm(len(tools)) {
		mixed[to] = tools[from]
	}
	return mixed
}

var vocabulary = strings.Fields(`order refund account invoice parcel delivery address payment plan limit report
	customer ticket status update please check the a of for with when before after and not is was should`)

// fixedText is the same on every run, so that a stored template fits it.
func (t *team) fixedText() string {
	var seed [32]byte
	copy(seed[:], t.Name)
	return wordsBy(rand.New(rand.NewChaCha8(seed)).IntN, t.live.systemWords)
}

func words(n int) string { return wordsBy(rand.IntN, n) }

func wordsBy(choose func(among int) int, n int) string {
	chosen := make([]string, n)
	for i := range chosen {
		chosen[i] = vocabulary[choose(len(vocabulary))]
	}
	return strings.Join(chosen, " ")
}
