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

	"github.com/sluice-gateway/sluice/internal/ops/admin"
)

const (
	largestForm = 64 << 10
	// uploadInMemory is how much of an upload is held before it goes to a temporary file.
	uploadInMemory = 256 << 10
	// repeatWithin is how long after an action the same submission counts as a second click.
	repeatWithin = 10 * time.Second
)

// act carries out a form, and sends the visitor back to its page.
func (c *console) act(v *visit, name string, a action) {
	if !v.mayChange() { // before an upload is stored; the API would refuse them in any case
		v.refuse(http.StatusForbidden, "Nothing was changed", viewersChangeNothing)
		return
	}
	err := v.readForm()
	if v.r.MultipartForm != nil {
		defer v.r.MultipartForm.RemoveAll() //nolint:errcheck // they are temporary files
	}
	var result outcome
	if err != nil {
		result = v.refusal(name, err)
	} else {
		// A second click makes the browser hang up on the first, whose outcome it is then owed.
		v.r = v.r.WithContext(context.WithoutCancel(v.r.Context()))
		result = c.submissions.once(v.submission(name), func() outcome {
			done, err := a.do(v)
			if err != nil {
				return v.refusal(name, err)
			}
			return done
		})
	}
	http.Redirect(v.w, v.r, c.outcomes.put(result, v.posted("back")), http.StatusSeeOther)
}

func (v *visit) refusal(action string, err error) outcome {
	u := &undone{action: action, typed: v.r.PostForm}
	if reply, ok := errors.AsType[*admin.ReplyError](err); ok {
		if u.atFault = reply.Param; reply.Status == http.StatusForbidden {
			u.status = reply.Status
		}
	}
	return outcome{Tone: bad, Text: sentence(err.Error()), undone: u}
}

func (v *visit) readForm() error {
	if strings.HasPrefix(v.r.Header.Get("Content-Type"), "multipart/") {
		return v.r.ParseMultipartForm(uploadInMemory)
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, largestForm)
	return v.r.ParseForm()
}

func (v *visit) posted(name string) string { return strings.TrimSpace(v.r.PostFormValue(name)) }

// submission identifies one filling of one drawing of a form. It is empty for a post that came from no form.
func (v *visit) submission(action string) string {
	if v.posted("once") == "" {
		return ""
	}
	digest := sha256.New()
	fmt.Fprintln(digest, v.token.Digest, action, v.r.PostForm.Encode())
	if v.r.MultipartForm != nil {
		for _, file := range v.r.MultipartForm.File["file"] {
			fmt.Fprintf(digest, "%q %d\n", file.Filename, file.Size)
		}
	}
	return string(digest.Sum(nil))
}

// submissions makes a double click one action. It is done here, and not by a
// script, since the first click may have arrived before a script could stop the second.
type submissions struct{ recent sync.Map }

// once gives a repeated submission the outcome of the first, and waits for that if need be.
func (s *submissions) once(id string, do func() outcome) outcome {
	if id == "" {
		return do()
	}
	first, _ := s.recent.LoadOrStore(id, sync.OnceValue(func() outcome {
		defer time.AfterFunc(repeatWithin, func() { s.recent.Delete(id) })
		return do()
	}))
	return first.(func() outcome)()
}

// interrupt keeps the form of someone who is not signed in, and returns the page that will offer it to them again.
// It is never carried out by signing in alone: whoever signs in may not be who filled it in.
func (c *console) interrupt(w http.ResponseWriter, r *http.Request) string {
	name, typed := strings.TrimPrefix(r.URL.Path, actionsPath), fieldsWithoutFiles(w, r)
	u := &undone{action: name, typed: typed}
	if offer := actions()[name].offer; offer != nil {
		u.offer = offer(typed)
	}
	result := outcome{Tone: warn, Text: "Your session had ended, so nothing was changed. Check that you still want this, and send it again.", undone: u}
	return c.interrupted.put(result, typed.Get("back"))
}

// fieldsWithoutFiles returns as much of a form as can be read, and stores none of its upload.
func fieldsWithoutFiles(w http.ResponseWriter, r *http.Request) url.Values {
	const largestSkipped, mostParts = 1 << 30, 100
	r.Body = http.MaxBytesReader(w, r.Body, largestSkipped)
	parts, err := r.MultipartReader()
	if err != nil {
		text, _ := io.ReadAll(io.LimitReader(r.Body, largestForm))
		fields, _ := url.ParseQuery(string(text))
		return fields
	}
	fields, room := url.Values{}, largestForm
	for range mostParts {
		part, err := parts.NextPart()
		if err != nil {
			break
		}
		if part.FileName() != "" {
			continue
		}
		text, err := io.ReadAll(io.LimitReader(part, int64(room)))
		if room -= len(part.FormName()) + len(text); room < 0 || err != nil {
			break
		}
		fields.Set(part.FormName(), string(text))
	}
	return fields
}
