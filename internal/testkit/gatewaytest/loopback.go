package gatewaytest

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
)

// ListenAlike listens on one free port at each of several loopback addresses, as
// the pods of a Service do. It skips the test on a system that has only 127.0.0.1.
func ListenAlike(t testing.TB, ips ...string) (listeners []net.Listener, port string) {
	t.Helper()
	port = "0"
	for _, ip := range ips {
		listener, err := net.Listen("tcp", net.JoinHostPort(ip, port))
		switch {
		case errors.Is(err, syscall.EADDRINUSE):
			return ListenAlike(t, ips...)
		case err != nil && os.Getenv("CI") == "true":
			t.Fatal(err)
		case err != nil:
			t.Skip(err)
		}
		t.Cleanup(func() { listener.Close() })
		_, port, _ = net.SplitHostPort(listener.Addr().String())
		listeners = append(listeners, listener)
	}
	return listeners, port
}

// ServerOn returns a server on a listener, which has yet to be started and is closed when the test ends.
func ServerOn(t testing.TB, listener net.Listener, handler http.Handler) *httptest.Server {
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	t.Cleanup(server.Close)
	return server
}
