package wire

import (
	"bytes"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// TemplateCall is a request's "prompt": the template that it names.
type TemplateCall struct {
	ID, Version string
	Variables   map[string][]byte // escaped, and pointing into the body
}

// mostVariables bounds the memory that a call takes. No template has nearly so many.
const mostVariables = 1024

// NamesTemplate reports whether the request has a TemplateCall.
func (r *Request) NamesTemplate() bool {
	return r.Dialect.Converses() && r.Value(FieldPrompt).Kind() == jsonscan.Object
}

// TemplateCall reads the template that the request names. The id is set, if
// there is one, even with an error.
func (r *Request) TemplateCall() (call TemplateCall, err *Error) {
	s := jsonscan.New(r.Value(FieldPrompt))
	for members := s.Object(); members.Next(); {
		switch key, value := members.Key, s.Value(); {
		case string(key) == "id":
			call.ID = value.Text()
		case value.Kind() == jsonscan.Null || err != nil:
		case string(key) == "version":
			version, ok := plainText(value)
			call.Version = string(jsonscan.AppendUnescaped(nil, version))
			if !ok {
				err = BadRequest(CodeInvalidRequest, "prompt.version", `"prompt.version" must be a string.`)
			}
		case string(key) == "variables":
			err = call.readVariables(value)
		default:
			err = BadRequest(CodeInvalidRequest, "prompt", `"prompt" has the unknown member %.100q. It takes id, version and variables.`, key)
		}
	}
	if call.ID == "" {
		err = BadRequest(CodeInvalidRequest, "prompt.id", `"prompt" needs "id", the name of a template.`)
	}
	return call, err
}

func (c *TemplateCall) readVariables(variables jsonscan.Value) *Error {
	if variables.Kind() != jsonscan.Object {
		return BadRequest(CodeInvalidRequest, "prompt.variables", `"prompt.variables" must be an object.`)
	}
	c.Variables = map[string][]byte{}
	s := jsonscan.New(variables)
	for members := s.Object(); members.Next(); {
		if len(c.Variables) == mostVariables {
			return BadRequest(CodeInvalidRequest, "prompt.variables", `"prompt.variables" has more than %d members. Send only those of the template.`, mostVariables)
		}
		name, value := members.Key, s.Value()
		if text, ok := plainText(value); ok {
			c.Variables[string(name)] = text
		} else if value.Kind() != jsonscan.Null {
			return BadRequest(CodeInvalidRequest, "prompt.variables",
				"The variable %.100q is not text. Send a string, and put images and files in the conversation.", name)
		}
	}
	return nil
}

// plainText returns the escaped text of a string or a text part, or a number or a boolean as it is spelled.
func plainText(value jsonscan.Value) ([]byte, bool) {
	if kind := value.Kind(); kind == jsonscan.Number || kind == jsonscan.Bool {
		return value, true
	}
	part := partOf(value)
	return part.Escaped(), part.Text.Len() > 0
}

// Rendered returns a new body with a template in place of its TemplateCall. The
// fixed text opens the system text. The context is the conversation if there is
// none, or follows the fixed text where nothing may be appended. Otherwise it is
// returned, for the caller to Append once it has scanned the body. It edits r, which must be scanned again before it is used.
func (r *Request) Rendered(fixed, context []byte) (body, toAppend []byte, err *Error) {
	var (
		conversation = r.members[r.Dialect.prompt].value
		system       = r.Prompt.System()
		empty        = r.Value(r.Dialect.prompt).Kind() == jsonscan.Null || len(r.Prompt.Messages) == len(system)
		before, last []byte // new messages, at each end of the conversation
	)
	if kind := r.Value(r.Dialect.prompt).Kind(); kind != jsonscan.Null && kind != jsonscan.Array && (kind != jsonscan.String || !r.Dialect.Stores) {
		return nil, nil, BadRequest(CodeInvalidRequest, r.Dialect.prompt.String(), "%q must be a list of messages.", r.Dialect.prompt)
	}
	switch {
	case len(context) == 0:
	case empty:
		last = messageOf("user", context)
	case r.CanAppend() && len(r.Prompt.Messages) < maxMessages: // the system text may add a message
		toAppend = context
	default:
		fixed = paragraphs(fixed, context)
	}

	// Some chat templates refuse a second system message, so the text joins the first.
	joins := len(system) > 0 && (system[0].Content.Kind() == jsonscan.String || system[0].Content.Kind() == jsonscan.Array)
	if joins {
		r.addToContent(&system[0], fixed, true)
	} else if r.Dialect.system == noField {
		before = messageOf("system", fixed)
	}

	var out Outgoing
	if list := r.Value(r.Dialect.prompt); list.Kind() == jsonscan.Array && len(bytes.TrimSpace(list[1:len(list)-1])) > 0 {
		if before != nil {
			r.insert(conversation.Start+1, append(before, ','))
		}
		if last != nil {
			r.insert(conversation.End-1, append([]byte(","), last...))
		}
		out.Begin(r)
	} else {
		out.Begin(r)
		if list.Kind() != jsonscan.String {
			messages := slices.DeleteFunc([][]byte{before, last}, func(m []byte) bool { return m == nil })
			out.Set(r.Dialect.prompt, listOf(messages))
		}
	}
	if !joins && r.Dialect.system != noField {
		out.Set(r.Dialect.system, slices.Concat([]byte(`"`), fixed, []byte(`"`)))
	}
	out.Remove(FieldPrompt)
	return bytes.Join(out.AppendPieces(nil), nil), toAppend, nil
}
