package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

const mebibyte = 1 << 20

func (g rig) awaitBodyBytes(n int64) {
	g.t.Helper()
	g.await(fmt.Sprintf("bodies hold %d bytes", n), func() bool { return g.Status().BodyBytes == n })
}

func TestLargeUploadsAreRefusedBeforeTheyCrowdOutOthers(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, teamWith("org: o"), "limits: {body: 1MiB, body_memory: 4MiB, queue_bytes: 1MiB}")
	large := chat("m", strings.Repeat("a", 900_000))
	upload := rawPost(chatPath, large, goodKey)
	var uploads []socket
	for i := range int64(3) {
		uploads = append(uploads, g.dial().write(upload[:len(upload)-1]))
		g.awaitBodyBytes((i + 1) * mebibyte)
	}
	for _, path := range []string{chatPath, "/v1/outcomes"} {
		reply := g.Post(path, large, "X-Api-Key", teamKey)
		refused(t, reply, 503, "overloaded")
		contains(t, "the refusal", reply.Body, "limits.body_memory")
		equal(t, "Retry-After", reply.Header.Get("Retry-After"), "2")
		if path == chatPath {
			ended(t, g.Record(reply.ID()), meter.Rejected, "overloaded")
		}
	}
	answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", teamKey))
	answered(t, g.Post(chatPath, chat("m", strings.Repeat("a", 200_000)), "X-Api-Key", otherKey))

	uploads[0].Close()
	for _, s := range uploads[1:] {
		answered(t, s.write("}").reply())
	}
	g.awaitBodyBytes(0)
	answered(t, g.Post(chatPath, large, "X-Api-Key", teamKey))
}

func TestADeclaredLengthTakesLittleRoom(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering)
	g.dial().write(rawPost(chatPath, strings.Repeat(" ", 8*mebibyte))[:20_000])
	g.awaitBodyBytes(128 << 10)
}

func TestATrickleThatIsNeverIdleIsEnded(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, "timeouts: {idle: 300ms}")
	s := g.dial().write(rawPost(chatPath, strings.Repeat(" ", mebibyte))[:9_000])
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-time.After(10 * time.Millisecond):
				_, _ = io.WriteString(s, " ")
			case <-done:
				return
			}
		}
	}()
	refused(t, s.reply(), 408, "request_timeout")
	g.awaitBodyBytes(0)
}

func TestWhatIsMadeFromABodyIsCounted(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", 200_000)
	for _, c := range []struct {
		name, settings, body string
		least                int64
	}{
		{"a rendered template", "templates: {long: {versions: {1: {text: " + long + "}}}}", chat("m", "hi", `"prompt":{"id":"long"}`), 200_000},
		{"the spans of tiny messages", "", `{"model":"m","messages":[{}` + strings.Repeat(",{}", 4000) + "]}", 500_000},
		{"a standardised system prompt", "", conversation(billingLine+long, zipTool, "hi"), 256<<10 + 200_000},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			held := make(gate)
			g, backend := inFrontOf(t, held.then(answering), c.settings)
			reply := g.send(c.body)
			g.awaitSeen(backend, 1)
			if got := g.Status().BodyBytes; got < c.least {
				t.Errorf("bodies hold %d bytes, want at least %d", got, c.least)
			}
			close(held)
			answered(t, <-reply)
			g.awaitBodyBytes(0)
		})
	}
}

// heap measures the whole process, so its tests are not parallel.
func heap() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // a sync.Pool keeps its contents through one
	runtime.ReadMemStats(&stats)
	return stats
}

func below(t *testing.T, what string, before, after uint64, most int64) {
	t.Helper()
	if grew := int64(after) - int64(before); grew > most {
		t.Errorf("%s grew by %d bytes, want at most %d", what, grew, most)
	}
}

// forgetful starts a gateway before a backend that, unlike the others, keeps no request.
func forgetful(t *testing.T, answer http.HandlerFunc, settings string) rig {
	backend := httptest.NewServer(gatewaytest.WithoutTemplate(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodPost {
			answer(w, r)
		} else if r.URL.Path == "/v1/models" {
			fmt.Fprint(w, `{"data":[{"id":"m","owned_by":"vllm"}]}`)
		}
	})))
	t.Cleanup(backend.Close)
	return start(t, oneReplica+settings, backend.URL)
}

func TestAStreamKeepsNoCopyOfItsRequest(t *testing.T) {
	const streams = 16
	g := forgetful(t, stalling(token("Hello")), "")
	request := rawPost(chatPath, chat("m", strings.Repeat("word ", 2*mebibyte/5), streamed))
	open := func() {
		_, err := http.ReadResponse(g.dial().write(request).reader, nil) //nolint:bodyclose // the socket is closed
		must(t, err)
	}
	open()
	before := heap()
	for range streams {
		open()
	}
	after := heap()
	t.Logf("%d bytes for each stream, with its client and backend", int64(after.HeapAlloc-before.HeapAlloc)/streams)
	below(t, "the heap", before.HeapAlloc, after.HeapAlloc, streams*int64(len(request))/12)
	equal(t, "open streams", g.replica().InFlight, streams+1)
	equal(t, "bytes of bodies", g.Status().BodyBytes, 0)
	runtime.KeepAlive(request)
}

func TestAStreamKeepsNoEchoOfItsRequest(t *testing.T) {
	const streams = 8
	instructions := `"instructions":"` + strings.Repeat("word ", mebibyte/5) + `"`
	created := `data: {"type":"response.created","response":{"id":"resp_1",` + instructions + "}}\n\n"
	g := forgetful(t, stalling(created, `data: {"type":"response.output_text.delta","delta":"Hello"}`+"\n\n"), "")
	request := rawPost(responsesPath, `{"model":"m","input":"hi","stream":true,`+instructions+"}")
	before := heap()
	for range streams {
		response, err := http.ReadResponse(g.dial().write(request).reader, nil) //nolint:bodyclose // the socket is closed
		must(t, err)
		events := openStream{t: t, body: bufio.NewReader(response.Body)}
		events.next()
		contains(t, "the second event", events.next(), "Hello")
	}
	below(t, "the heap", before.HeapAlloc, heap().HeapAlloc, streams*mebibyte/2)
	runtime.KeepAlive(request)
}

func TestAnIdleConnectionKeepsNoLargeReply(t *testing.T) {
	large := strings.Replace(completion(usualUsage), "Hello", strings.Repeat("a", 3*mebibyte), 1)
	g := forgetful(t, replying(200, large), "")
	before := heap()
	for range 4 {
		s := g.dial()
		answered(t, s.write(rawPost(chatPath, chat("m", "hi"))).reply())
		s.write("GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n").reply()
	}
	below(t, "the heap", before.HeapAlloc, heap().HeapAlloc, 3*mebibyte)
}

func TestAnUnknownKeyAllocatesNoBody(t *testing.T) {
	g := forgetful(t, answering, oneTeam)
	request := []byte(rawPost(chatPath, strings.Repeat(" ", 3*mebibyte), badKey))
	before := heap()
	for range 4 {
		s := g.dial()
		_, err := s.Write(request)
		must(t, err)
		refused(t, s.reply(), 401, "invalid_api_key")
	}
	below(t, "all that was allocated", before.TotalAlloc, heap().TotalAlloc, 3*mebibyte)
}

// BenchmarkLargeBody's MB/s should not fall as the body grows.
func BenchmarkLargeBody(b *testing.B) {
	for _, size := range []int{mebibyte, 10 * mebibyte} {
		b.Run(fmt.Sprint(size/mebibyte, "MiB"), func(b *testing.B) {
			g := gatewaytest.Start(b, oneReplica, gatewaytest.Scripted(b, "vllm", answering).URL)
			body := chat("absent", strings.Repeat("word ", size/5))
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if reply := g.Post(chatPath, body); reply.Status != http.StatusNotFound {
					b.Fatal(reply.Body)
				}
			}
		})
	}
}
