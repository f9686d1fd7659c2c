package soak

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// behaviour is how a client behaves.
type behaviour int

const (
	patient behaviour = iota
	leavesEarly
	leavesMidAnswer
	leavesMidUpload
	readsSlowly
	neverReads
	sendsSlowly
	hasUnknownKey
)

// request is one call that is yet to be made.
type request struct {
	task              string // finds its record even if the client never learns the id
	path, body        string
	team, class       string
	behaviour         behaviour
	leavesAfter       time.Duration
	stream            bool
	lastEventContains string
}

// apis give a body from a model, a system prompt, a question, a limit on output and whether to stream.
var apis = []struct{ path, body, last string }{
	{"/v1/chat/completions", `{"model":%q,"messages":[{"role":"system","content":%q},{"role":"user","content":%q}],"max_tokens":%d,"stream":%t}`, "[DONE]"},
	{"/v1/completions", `{"model":%q,"prompt":"%s %s","max_tokens":%d,"stream":%t}`, "[DONE]"},
	{"/v1/messages", `{"model":%q,"system":%q,"messages":[{"role":"user","content":%q}],"max_tokens":%d,"stream":%t}`, "message_stop"},
	{"/v1/responses", `{"model":%q,"instructions":%q,"input":%q,"max_output_tokens":%d,"stream":%t,"store":false}`, `"usage":{`},
	{"/v1/embeddings", `{"model":%[1]q,"input":[%[2]q,%[3]q]}`, ""},
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func newRequest(n int, random *rand.Rand) request {
	api := apis[pick(random, 0, 0, 0, 0, 0, 1, 2, 2, 3, 3, 4)]
	r := request{
		task: fmt.Sprint("call-", n), path: api.path, lastEventContains: api.last,
		team:        pick(random, "open", "open", "limited", "thrifty"),
		class:       pick(random, "interactive", "standard", "standard", "batch"),
		stream:      api.last != "" && random.IntN(3) > 0,
		leavesAfter: time.Duration(random.Int64N(1 << pick(random, 19, 23, 27))), // up to 0.5, 8 or 134 ms
	}
	if random.IntN(4) == 0 {
		r.behaviour = pick(random, leavesEarly, leavesEarly, leavesMidAnswer, leavesMidAnswer, leavesMidUpload, readsSlowly, readsSlowly, sendsSlowly, hasUnknownKey)
	}
	sentences := pick(random, 2, 10, 10, 40, 40, 150)
	switch random.IntN(200) {
	case 0:
		sentences = 4_000 // 170 KB
	case 1:
		sentences = 30_000 // over limits.body
	}
	system := strings.Repeat(fmt.Sprintf("You are agent %d, and you answer with care. ", random.IntN(8)), sentences)
	model := pick(random, "big", "big", "big", "big", "small")
	r.body = fmt.Sprintf(api.body, model, system, fmt.Sprint("What is ", n, "?"), pick(random, 4, 16, 16, 48), r.stream)
	switch random.IntN(100) {
	case 0:
		r.body = r.body[:len(r.body)-1]
	case 1:
		r.body = strings.Replace(r.body, model, "absent", 1)
	}
	return r
}
