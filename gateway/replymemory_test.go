package gateway_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// hugeCompletion is more than the kernel's buffers take of a reply that nobody reads.
var hugeCompletion = strings.Replace(completion(usualUsage), "Hello", strings.Repeat("a", 12<<20), 1)

func hugeOnPoison(withLength bool) http.HandlerFunc {
	return poisonable(func(w http.ResponseWriter, r *http.Request) {
		if withLength {
			w.Header().Set("Content-Length", strconv.Itoa(len(hugeCompletion)))
		}
		replying(200, hugeCompletion)(w, r)
	})
}

func TestUnreadRepliesCountAgainstMemory(t *testing.T) {
	t.Parallel()
	for _, withLength := range []bool{true, false} {
		t.Run(fmt.Sprint("length stated: ", withLength), func(t *testing.T) {
			t.Parallel()
			const clients, memory = 8, 64 << 20
			g, backend := inFrontOf(t, hugeOnPoison(withLength), twoPlainTeams, "limits: {body: 1MiB, queue_bytes: 16MiB, body_memory: 64MiB}")
			var unread []socket
			for range clients {
				unread = append(unread, g.dial().write(rawPost(chatPath, chat("m", "poison"), "X-Api-Key: "+keyOfA)))
			}
			g.awaitSeen(backend, clients)
			g.await("a's replies hold its share", func() bool { return g.Status().BodyBytes >= memory/4 })
			equal(t, "b's reply is whole", g.Post(chatPath, chat("m", "poison"), "X-Api-Key", keyOfB).Body == hugeCompletion, true)
			g.await("only a's share is held", func() bool { return g.Status().BodyBytes <= memory/2+1<<20 })

			for _, client := range unread {
				client.Close()
			}
			g.Records(clients + 1)
			g.await("all is given back", func() bool { return g.Status().BodyBytes == 0 })
		})
	}
}

func TestLargeRepliesThatAreReadAllArrive(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, hugeOnPoison(false), "limits: {body: 1MiB, queue_bytes: 16MiB, body_memory: 64MiB}")
	var replies []<-chan gatewaytest.Reply
	for range 5 {
		replies = append(replies, g.send(chat("m", "poison")))
	}
	for _, next := range replies {
		reply := answered(t, <-next)
		equal(t, "the reply is whole", reply.Body == hugeCompletion, true)
		equal(t, "cost header", reply.Header.Get("X-Sluice-Cost-Usd"), usualCost)
		ended(t, g.Record(reply.ID()), meter.Answered, "")
	}
}

func TestAnUnreadReplyCountsAgainstConcurrencyAndIsBilled(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, hugeOnPoison(true), "teams: {a: {keys: ["+keyOfA+"], limits: {concurrency: 1}}}")
	unread := g.dial().write(rawPost(chatPath, chat("m", "poison"), "X-Api-Key: "+keyOfA))
	_, err := unread.reader.Peek(1)
	must(t, err)
	refused(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", keyOfA), 429, "rate_limit_exceeded")

	unread.Close()
	r := g.Records(2)[0]
	ended(t, r, meter.Cancelled, "client_closed_request")
	equal(t, "cost", costOf(r), usualCost)
	answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", keyOfA))
}

func TestRepliesThatWaitForMemoryHoldNoSeat(t *testing.T) {
	t.Parallel()
	backend := vllm(t, hugeOnPoison(true))
	g := start(t, oneSeat+twoPlainTeams+"limits: {body: 1MiB, queue_bytes: 16MiB, body_memory: 32MiB}", backend.URL)
	const clients = 4
	for range clients {
		defer g.dial().write(rawPost(chatPath, chat("m", "poison"), "X-Api-Key: "+keyOfA)).Close()
	}
	g.awaitSeen(backend, clients)
	answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", keyOfB))
}
