package admin

import (
	"io"
	"net/http"
	"sync"
)

// inProcess hands requests straight to a handler, whose reply can be read while it is written.
type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	body, pipe := io.Pipe()
	reply := &pipedReply{header: http.Header{}, pipe: pipe, begun: make(chan *http.Response, 1)}
	go func() {
		defer pipe.Close()
		p.handler.ServeHTTP(reply, r)
		reply.WriteHeader(http.StatusOK)
	}()
	response := <-reply.begun
	response.Body = body
	return response, nil
}

type pipedReply struct {
	header http.Header
	pipe   *io.PipeWriter
	begin  sync.Once
	begun  chan *http.Response
}

func (r *pipedReply) Header() http.Header { return r.header }

func (r *pipedReply) WriteHeader(status int) {
	r.begin.Do(func() { r.begun <- &http.Response{StatusCode: status, Header: r.header.Clone()} })
}

func (r *pipedReply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.pipe.Write(p)
}
