package upstream

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice-gateway/sluice/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience = 20 * time.Second
	hangUp   = "<hang up>"
	ok       = "HTTP/1.1 200 OK\r\n"
	hello    = ok + "Content-Length: 5\r\n\r\nhello"
	chunked  = ok + "Transfer-Encoding: chunked\r\n\r\n"
)

// scripted starts a server that answers the requests with these bytes in turn,
// and returns a client of it and the count of its connections.
func scripted(t *testing.T, replies ...string) (*Client, *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var connections, requests atomic.Int64
	var serving sync.WaitGroup
	serve := func(conn net.Conn) {
		defer conn.Close()
		for reader, last := bufio.NewReader(conn), false; !last; {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			var reply string
			reply, last = strings.CutSuffix(replies[min(int(requests.Add(1)), len(replies))-1], hangUp)
			_, _ = io.WriteString(conn, reply)
		}
	}
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Add(1)
			serving.Go(func() { serve(conn) })
		}
	})
	client := NewClient(config.URL{Host: "backend", Addr: listener.Addr().String()}, nil)
	t.Cleanup(func() {
		client.Close()
		listener.Close()
		serving.Wait()
	})
	return client, &connections
}

func get(t *testing.T, client *Client) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, body, err := client.Get(ctx, "/", "")
	return string(body), err
}

func mustGetHello(t *testing.T, client *Client) {
	t.Helper()
	if body, err := get(t, client); body != "hello" || err != nil {
		t.Fatalf("got %q, %v", body, err)
	}
}

func send(t *testing.T, client *Client) *Call {
	t.Helper()
	call := new(Call)
	t.Cleanup(call.Close)
	call.Prepare(client, http.MethodGet, "/", "")
	if err := call.Send(NewCanceller(t.Context()), nil, patience, time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	return call
}

func TestAConnectionIsKeptOnlyAfterAWholeReply(t *testing.T) {
	for name, tt := range map[string]struct {
		reply       string
		whole, kept bool
	}{
		"with a length":      {hello, true, true},
		"chunked":            {chunked + "2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nX-Trailer: 1\r\n\r\n", true, true},
		"after early hints":  {"HTTP/1.1 103 Early Hints\r\n\r\n" + hello, true, true},
		"ended by closing":   {ok + "\r\nhello" + hangUp, true, false},
		"asks to close":      {ok + "Connection: close\r\nContent-Length: 5\r\n\r\nhello", true, false},
		"more than it said":  {hello + ok + "Content-Length: 5\r\n\r\nstale", true, false},
		"less than it said":  {ok + "Content-Length: 6\r\n\r\nhello" + hangUp, false, false},
		"no last chunk":      {chunked + "5\r\nhello\r\n" + hangUp, false, false},
		"a malformed chunk":  {chunked + "secret\r\n", false, false},
		"a chunk too long":   {chunked + "2\r\nhello\r\n0\r\n\r\n", false, false},
		"a size too large":   {chunked + "ffffffffffffffff\r\nhello", false, false},
		"an endless size":    {chunked + strings.Repeat("0", 2*plainReadBuffer), false, false},
		"not HTTP":           {"secret\r\n\r\n", false, false},
		"in another coding":  {ok + "Content-Encoding: br\r\nContent-Length: 5\r\n\r\nhello", false, false},
		"not really gzipped": {ok + "Content-Encoding: gzip\r\nContent-Length: 99\r\n\r\nsecretsecretsecret", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			client, connections := scripted(t, tt.reply, hello)
			body, err := get(t, client)
			if (err == nil) != tt.whole || tt.whole && body != "hello" || err != nil && strings.Contains(err.Error(), "secret") {
				t.Errorf("got %q, %v", body, err)
			}
			mustGetHello(t, client)
			if kept := connections.Load() == 1; kept != tt.kept {
				t.Errorf("kept the connection: %v", kept)
			}
		})
	}
}

func TestOnlyAKeptConnectionIsTriedAgain(t *testing.T) {
	for _, farewell := range []string{hangUp, "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n" + hangUp} {
		client, connections := scripted(t, hello, farewell, hello, farewell)
		mustGetHello(t, client)
		mustGetHello(t, client)
		if body, _ := get(t, client); body != "" || connections.Load() != 3 {
			t.Errorf("%q: got %q after %d connections, want nothing after 3", farewell, body, connections.Load())
		}
	}
}

// The backend sends no more, so a read that waited for the rest of the framing would hang.
func TestDataIsNotHeldBackByUnfinishedFraming(t *testing.T) {
	const next = "\r\n5\r\n"
	for cut := range len(next) + 1 {
		client, _ := scripted(t, chunked+"5\r\nhello"+next[:cut])
		call := send(t, client)
		buffer := make([]byte, 64)
		n, err := call.Read(buffer)
		if string(buffer[:n]) != "hello" || err != nil || call.Buffered() {
			t.Errorf("before %q: read %q, %v; more is buffered: %v", next[:cut], buffer[:n], err, call.Buffered())
		}
	}
}

func TestChunksMayArriveInAnyPieces(t *testing.T) {
	wire := iotest.OneByteReader(strings.NewReader("2\r\nhe\r\nA ;x\r\nllo\r\nthere\r\n0\r\nA: b\r\n\r\n"))
	if err := iotest.TestReader(&chunkedBody{from: bufio.NewReader(wire)}, []byte("hello\r\nthere")); err != nil {
		t.Error(err)
	}
}

func TestReadAllStopsAtItsLimit(t *testing.T) {
	client, _ := scripted(t, hello)
	if _, err := send(t, client).ReadAll(nil, 4); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	if body, err := send(t, client).ReadAll(nil, 5); string(body) != "hello" || err != nil {
		t.Errorf("at the limit: got %q, %v", body, err)
	}
}

func TestAConnectionInUseIsNotKeptPastAChangeOfTrust(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	client := NewClient(config.URL{TLS: true, Host: "backend", Addr: server.Listener.Addr().String()}, roots)
	defer client.Close()

	call := send(t, client)
	client.Trust(x509.NewCertPool())
	if _, err := call.ReadAll(nil, 1); err != nil {
		t.Fatal(err)
	}
	call.Close()
	if _, err := get(t, client); !errors.As(err, new(*DialError)) {
		t.Errorf("got %v, want a refused certificate", err)
	}
}

func TestIdleConnectionsExpireBeforeAnEngineClosesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, closed := NewClient(config.URL{}, nil), 0
		idle := func() *conn { return &conn{abort: func() { closed++ }} }
		client.putIdle(idle())
		time.Sleep(engineIdleLimit + 1)
		fresh := idle()
		client.putIdle(fresh)
		if client.takeIdle() != fresh || client.takeIdle() != nil {
			t.Error("want the fresh connection, and then none")
		}
		client.putIdle(fresh)
		if client.CloseExpired(); closed != 1 {
			t.Errorf("closed %d, want the expired one", closed)
		}
		client.Close()
		if client.putIdle(idle()); closed != 3 {
			t.Errorf("closed %d, want all 3", closed)
		}
	})
}
