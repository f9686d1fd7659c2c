package admin

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// inProcess is an http.RoundTripper that calls a handler directly, and streams its reply through a pipe.
type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	body, pipe := io.Pipe()
	reply := &pipedReply{pipe: pipe, header: http.Header{}, begun: make(chan struct{})}
	served := make(chan struct{})
	go func() {
		defer close(served)
		defer func() {
			// No http.Server stands behind this goroutine, so a panic would end the process.
			if panicked := recover(); panicked != nil {
				pipe.CloseWithError(fmt.Errorf("panic in %s: %v", r.URL.Path, panicked))
			}
			cmp.Or(r.Body, io.ReadCloser(http.NoBody)).Close()
			reply.WriteHeader(http.StatusOK)
			pipe.Close()
		}()
		p.handler.ServeHTTP(reply, r)
	}()
	<-reply.begun
	return &http.Response{StatusCode: reply.status, Header: reply.header, Body: pipedBody{body, served}}, nil
}

type pipedReply struct {
	pipe   *io.PipeWriter
	header http.Header
	status int
	begin  sync.Once
	begun  chan struct{}
}

func (r *pipedReply) Header() http.Header { return r.header }

func (r *pipedReply) WriteHeader(status int) {
	r.begin.Do(func() {
		r.status = status
		close(r.begun)
	})
}

func (r *pipedReply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.pipe.Write(p)
}

// pipedBody is the body of such a reply. Close waits for the handler to return, so that the ledger can then be
// closed safely.
type pipedBody struct {
	*io.PipeReader
	served <-chan struct{}
}

func (b pipedBody) Close() error {
	err := b.PipeReader.Close()
	<-b.served
	return err
}

// abort breaks off a reply that has begun, so that the client can't mistake it for a complete one.
func abort(w http.ResponseWriter, r *http.Request, cause error) {
	if local, ok := w.(*pipedReply); ok {
		local.pipe.CloseWithError(cause)
		return
	}
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && server.ErrorLog != nil {
		server.ErrorLog.Printf("broke off %s: %v", r.URL.Path, cause)
	}
	panic(http.ErrAbortHandler)
}
