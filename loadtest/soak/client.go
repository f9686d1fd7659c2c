package soak

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
)

// callLimit is far beyond every timeout of the gateway's, so a call that meets it has hung.
const callLimit = time.Minute

// ending is how a call ended, as its client saw it.
type ending string

const (
	answered ending = "answered"
	refused  ending = "given an error status"
	broken   ending = "told of a failure mid-stream"
	left     ending = "left"
	unknown  ending = "had an unknown key"
	lost     ending = "lost" // neither an answer nor an error, which must never be
)

// call is what a client saw.
type call struct {
	task, id string // no id if it left before the headers
	team     string
	status   int
	ending   ending
	detail   string // the error, if the call was lost or refused
}

var errLeft = errors.New("the client left")

func (r request) send(ctx context.Context, client *http.Client, url string) call {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	if r.behaviour == leavesEarly || r.behaviour == neverReads {
		defer time.AfterFunc(r.leavesAfter, func() { leave(errLeft) }).Stop()
	}
	c := call{task: r.task, team: r.team}
	var err error
	switch c.ending, err = r.exchange(ctx, client, url, &c); {
	case err == nil:
	case r.behaviour == leavesMidUpload || errors.Is(context.Cause(ctx), errLeft):
		c.ending = left
	default:
		c.ending, c.detail = lost, r.path+": "+err.Error()
	}
	return c
}

func (r request) exchange(ctx context.Context, client *http.Client, url string, c *call) (ending, error) {
	var body io.Reader = strings.NewReader(r.body)
	switch r.behaviour {
	case sendsSlowly:
		body = &slowReader{ctx: ctx, from: body, piece: len(r.body)/4 + 1}
	case leavesMidUpload:
		body = io.LimitReader(body, int64(len(r.body)/2))
	case hasUnknownKey:
		r.team = "nobody"
	default:
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url+r.path, body)
	if err != nil {
		return lost, err
	}
	if r.behaviour == leavesMidUpload {
		post.ContentLength = int64(len(r.body))
	}
	post.Header = http.Header{"Authorization": {"Bearer key-of-" + r.team}, "X-Sluice-Task": {r.task}, "X-Sluice-Class": {r.class}}
	response, err := client.Do(post)
	if err != nil {
		return lost, err
	}
	defer response.Body.Close()
	c.id, c.status = response.Header.Get("X-Request-Id"), response.StatusCode

	if r.behaviour == neverReads && c.status == http.StatusOK {
		<-ctx.Done()
		return left, nil
	}
	var reply io.Reader = response.Body
	if r.behaviour == readsSlowly {
		reply = &slowReader{ctx: ctx, from: reply, piece: 512}
	}
	if r.stream && c.status == http.StatusOK {
		return r.readStream(reply)
	}
	whole, err := io.ReadAll(reply)
	switch {
	case err != nil:
		return lost, err
	case !json.Valid(whole):
		return lost, errors.New("the reply is not JSON")
	case c.status == http.StatusOK:
		return answered, nil
	case c.status == http.StatusUnauthorized && r.behaviour == hasUnknownKey:
		return unknown, nil
	}
	c.detail = string(whole)
	return refused, nil
}

func (r request) readStream(reply io.Reader) (ending, error) {
	var last string
	lines := bufio.NewScanner(reply)
	lines.Buffer(nil, 4<<20) // a response's events repeat its instructions
	for lines.Scan() {
		data, ok := strings.CutPrefix(lines.Text(), "data: ")
		if !ok {
			continue
		}
		if r.behaviour == leavesMidAnswer && last != "" {
			return left, nil
		}
		last = data
	}
	switch {
	case lines.Err() != nil:
		return lost, lines.Err()
	case strings.Contains(last, `"error":{`) || strings.Contains(last, `"type":"error"`):
		return broken, nil
	case strings.Contains(last, r.lastEventContains):
		return answered, nil
	}
	return lost, errors.New("the stream ended with neither its last event nor an error")
}

// slowReader pauses between pieces.
type slowReader struct {
	ctx         context.Context
	from        io.Reader
	piece, left int
}

func (s *slowReader) Read(p []byte) (int, error) {
	if s.left == 0 {
		if !clock.Sleep(s.ctx, 30*time.Millisecond) {
			return 0, s.ctx.Err()
		}
		s.left, s.piece = s.piece, s.piece+s.piece/8 // so that a long reply ends too
	}
	n, err := s.from.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, err
}
