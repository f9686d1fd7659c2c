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
)

// team is one of the demo's callers, and its way of using a model.
type team struct {
	Name, Key, Class string
	about            string

	model       string
	callers     int
	systemWords int // in the system prompt that all its calls share
	userWords   int
	turns       int
	tools       int // sent in a new order on every call
}

func newTeams() []*team {
	teams := []*team{
		{
			Name: "support", Class: "interactive", about: "chats that share a long system prompt",
			model: "big", callers: 6, systemWords: 1200, userWords: 30, turns: 5,
		},
		{
			Name: "agents", Class: "standard", about: "agents that send their tools in a new order every time",
			model: "big", callers: 4, systemWords: 300, userWords: 120, turns: 8, tools: 16,
		},
		{
			Name: "analytics", Class: "batch", about: "a batch job in which every document is new",
			model: "small", callers: 2, systemWords: 40, userWords: 2000, turns: 1,
		},
	}
	for _, t := range teams {
		t.Key = newSecret(t.Name)
	}
	return teams
}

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

// send holds conversations through the gateway until ctx ends.
func (t *team) send(ctx context.Context, gatewayURL string) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: t.callers}}
	defer client.CloseIdleConnections()
	system := message{"system", words(t.systemWords)}
	tools := make([]json.RawMessage, t.tools)
	for i := range tools {
		tools[i] = fmt.Appendf(nil, `{"type":"function","function":{"name":"tool_%02d","description":%q,`+
			`"parameters":{"type":"object","properties":{"query":{"type":"string"}}}}}`, i, words(50))
	}

	var callers sync.WaitGroup
	for range t.callers {
		callers.Go(func() {
			for ctx.Err() == nil {
				request := chatRequest{Model: t.model, Messages: []message{system}, Stream: true}
				for turn := 0; turn < t.turns && think(ctx); turn++ {
					request.Messages = append(request.Messages, message{"user", words(t.userWords)})
					request.Tools, request.MaxTokens = shuffled(tools), answerTokens-4+rand.IntN(40) // a few are cut off
					request.Messages = append(request.Messages, message{"assistant", t.ask(client, gatewayURL, &request)})
				}
			}
		})
	}
	callers.Wait()
}

// ask returns the text of an answer. One that fails is empty, and shows in the meters.
func (t *team) ask(client *http.Client, gatewayURL string, chat *chatRequest) string {
	body, _ := json.Marshal(chat) // plain values always encode
	request, err := http.NewRequest(http.MethodPost, gatewayURL+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return ""
	}
	request.Header.Set("Authorization", "Bearer "+t.Key)
	response, err := client.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	events, _ := io.ReadAll(response.Body)
	var answer strings.Builder
	for line := range bytes.Lines(events) {
		var chunk struct{ Choices []struct{ Delta message } }
		if json.Unmarshal(bytes.TrimPrefix(line, []byte("data: ")), &chunk) == nil && len(chunk.Choices) > 0 {
			answer.WriteString(chunk.Choices[0].Delta.Content)
		}
	}
	return answer.String()
}

// think pauses as a caller would, and reports false if ctx ends first.
func think(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(rand.N(500 * time.Millisecond)):
		return true
	}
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

func words(n int) string {
	chosen := make([]string, n)
	for i := range chosen {
		chosen[i] = vocabulary[rand.IntN(len(vocabulary))]
	}
	return strings.Join(chosen, " ")
}
