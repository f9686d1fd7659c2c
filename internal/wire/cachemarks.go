package wire

import (
	"bytes"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// CacheMarks is how much of a prompt Anthropic is asked to cache, as shares of its text.
type CacheMarks struct {
	Marked    float64
	ForAnHour float64 // the part of Marked that is to be kept for an hour
}

// CacheMarks finds the prompt's cache_control. It reads the whole body again, so
// it is not for every request.
func (r *Request) CacheMarks() (marks CacheMarks) {
	total, _ := r.Prompt.Size()
	upTo := 0
	// A mark covers all that comes before it. A plain search finds only real marks, since
	// inside a string the quotes would be escaped.
	note := func(text []byte) {
		for {
			_, rest, found := bytes.Cut(text, []byte(`"cache_control"`))
			if !found {
				return
			}
			s := jsonscan.New(bytes.TrimLeft(rest, " \t\r\n:"))
			marks.extend(&s, float64(upTo)/float64(max(total, 1)))
			text = rest
		}
	}
	for i := range r.Prompt.Tools {
		upTo += len(r.Prompt.Tools[i].Text)
		note(r.Prompt.Tools[i].Text)
	}
	for i := range r.Prompt.Messages {
		upTo += r.Prompt.Messages[i].TextBytes()
		note(r.Prompt.Messages[i].Content)
	}
	s := jsonscan.New(r.body)
	for members := s.Object(); members.Next(); {
		if string(members.Key) == "cache_control" {
			value := jsonscan.New(s.Value())
			marks.extend(&value, 1)
		}
	}
	return marks
}

// extend takes the value of a cache_control that stands so far into the prompt.
// It stops at a member that is not a string, so that nested marks are not read many times.
func (m *CacheMarks) extend(s *jsonscan.Scanner, share float64) {
	if s.Kind() != jsonscan.Object {
		return
	}
	m.Marked = share
	for members := s.Object(); members.Next() && s.Kind() == jsonscan.String; {
		if string(members.Key) == "ttl" && string(s.Value()) == `"1h"` {
			m.ForAnHour = share
		}
	}
}
