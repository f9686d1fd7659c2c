package wire

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire/sse"
)

func TestEveryDialectIsComplete(t *testing.T) {
	for _, d := range Dialects {
		equal(t, d.Name+": its route", Route([]byte(d.Path)), d)
		for _, body := range []string{
			string(d.SmallestRequest(jsonscan.Quote("m"), true)),
			`{"model":"m",` + d.ProbeMembers(jsonscan.Quote("Hi")) + `}`,
		} {
			if size, _ := scanned(t, d, body).Prompt.Size(); size == 0 {
				t.Errorf("%s finds no prompt in %s", d.Name, body)
			}
		}
		if d.Name == "" || d.readBody == nil || d.errorBody == nil || d.Generates && (d.readEvent == nil || d.errorEvent == nil) {
			t.Errorf("%s lacks a name, or a way to read replies or write errors", d.Path)
		}
	}
}

func TestAReplyIsReadInTheBackendsDialectAndFailsInTheClients(t *testing.T) {
	reply := Chat.NewReply(scanned(t, Messages, `{"model":"m","stream":true}`))
	event := reply.ReadEvent(sse.Event{Data: []byte(`{"choices":[{"delta":{"content":"Hi"}}]}`)})
	equal(t, "a chat chunk", event.Kind, EventToken)

	last := string(reply.ErrorEvent(Errorf(http.StatusServiceUnavailable, CodeOverloaded, "Busy.")))
	if !strings.HasPrefix(last, "event: error\n") || !strings.Contains(last, "overloaded_error") {
		t.Errorf("the error is not in the form of Messages: %q", last)
	}
}
