package console

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
)

const (
	maxFormBytes = 64 << 10
	// uploadInMemory is how much of an upload is held before it goes to a temporary file.
	uploadInMemory = 256 << 10
	// repeatWithin is how long after an action the same submission counts as a second click.
	repeatWithin = 10 * time.Second
)

// submission is a form that a user has posted.
type submission struct {
	r     *http.Request
	token config.Token
	api   *admin.Client // with the user's rights
	times localTime
}

// act carries out a form's action, and sends the user back to the form's page.
func (s *server) act(w http.ResponseWriter, r *http.Request, u user, name string, a action) {
	// The API would refuse a viewer too, but only after their upload had been stored.
	if !u.mayChange() {
		refuse(w, s.newContext(r, u), http.StatusForbidden, "Nothing was changed", viewersChangeNothing)
		return
	}
	err := readForm(w, r)
	if r.MultipartForm != nil {
		defer r.MultipartForm.RemoveAll() //nolint:errcheck // they are temporary files
	}
	// A second click makes the browser hang up on the first request. The action must still finish, since the
	// second request is given its result.
	form := &submission{r.WithContext(context.WithoutCancel(r.Context())), u.token, s.api.ClientFor(u.token), s.localTime(u)}
	var result feedback
	if err != nil {
		result = form.refusal(name, err)
	} else {
		result = s.submissions.once(form.id(name), func() feedback {
			done, err := a.do(form)
			if err != nil {
				return form.refusal(name, err)
			}
			return done
		})
	}
	http.Redirect(w, r, s.feedback.put(result, form.posted("back")), http.StatusSeeOther)
}

func readForm(w http.ResponseWriter, r *http.Request) error {
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return r.ParseMultipartForm(uploadInMemory)
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	return r.ParseForm()
}

// refusal returns the feedback for an action that failed. It keeps what was typed, to fill the form in again.
func (s *submission) refusal(action string, err error) feedback {
	u := &failedAction{action: action, typed: s.r.PostForm}
	if reply, ok := errors.AsType[*admin.ReplyError](err); ok {
		u.invalidField = reply.Param
		if reply.Status == http.StatusForbidden {
			u.status = reply.Status
		}
	}
	return feedback{Tone: bad, Text: sentence(err.Error()), failed: u}
}

func (s *submission) posted(name string) string { return strings.TrimSpace(s.r.PostFormValue(name)) }

// id is the same for two posts of the same form with the same values. It is empty for a post that came from no
// form.
func (s *submission) id(action string) string {
	if s.posted("once") == "" {
		return ""
	}
	digest := sha256.New()
	fmt.Fprintln(digest, s.token.Digest, action, s.r.PostForm.Encode())
	if s.r.MultipartForm != nil {
		for _, file := range s.r.MultipartForm.File["file"] {
			fmt.Fprintf(digest, "%q %d\n", file.Filename, file.Size)
		}
	}
	return string(digest.Sum(nil))
}

// submissions makes a double click count as one action. A script can't do that reliably, since the second click
// may be sent before the script stops it.
type submissions struct{ recent sync.Map }

// once runs do for the first submission with an id. A repeat waits for that one, and is given its result.
func (s *submissions) once(id string, do func() feedback) feedback {
	if id == "" {
		return do()
	}
	first, _ := s.recent.LoadOrStore(id, sync.OnceValue(func() feedback {
		defer time.AfterFunc(repeatWithin, func() { s.recent.Delete(id) })
		return do()
	}))
	return first.(func() feedback)()
}

// interrupt stores a form that was posted without a session, and returns the URL of the page that will offer it
// again. Signing in does not carry it out, since whoever signs in may not be the one who filled it in.
func (s *server) interrupt(w http.ResponseWriter, r *http.Request) string {
	name, typed := strings.TrimPrefix(r.URL.Path, actionsPath), fieldsWithoutFiles(w, r)
	u := &failedAction{action: name, typed: typed}
	if offer := actions()[name].offer; offer != nil {
		u.offer = offer(typed)
	}
	result := feedback{Tone: warn, Text: "Your session had ended, so nothing was changed. Check that you still want this, and send it again.", failed: u}
	return s.interrupted.put(result, typed.Get("back"))
}

// fieldsWithoutFiles returns as much of a form as can be read, and stores none of its upload.
func fieldsWithoutFiles(w http.ResponseWriter, r *http.Request) url.Values {
	const maxSkippedBytes, maxParts = 1 << 30, 100
	r.Body = http.MaxBytesReader(w, r.Body, maxSkippedBytes)
	parts, err := r.MultipartReader()
	if err != nil {
		text, _ := io.ReadAll(io.LimitReader(r.Body, maxFormBytes))
		fields, _ := url.ParseQuery(string(text))
		return fields
	}
	fields, left := url.Values{}, maxFormBytes
	for range maxParts {
		part, err := parts.NextPart()
		if err != nil {
			break
		}
		if part.FileName() != "" {
			continue
		}
		text, err := io.ReadAll(io.LimitReader(part, int64(left)))
		left -= len(part.FormName()) + len(text)
		if left < 0 || err != nil {
			break
		}
		fields.Set(part.FormName(), string(text))
	}
	return fields
}
