package wire

// These stand in until their callers have moved.

// API is the old name of Dialect.
type API = Dialect

// NewReply is Dialect.NewReply.
func NewReply(r *Request) Reply { return r.API.NewReply(r) }

// Body is Dialect.ErrorBody.
func (e *Error) Body(anthropic bool) []byte {
	if anthropic {
		return Messages.ErrorBody(e)
	}
	return e.JSON()
}

// Trimmed is Trim.Apply.
func (r *Request) Trimmed(t *Trim) []byte { return t.Apply(r) }

// HasInternals is the opposite of Internals.Empty.
func (r *Request) HasInternals() bool { return !r.Internals.Empty() }

// AdapterField is Internals.AdapterField.
func (r *Request) AdapterField(allowed InternalFields) string {
	return r.Internals.AdapterField(allowed)
}

// AppendSeals is Message.AppendSeals.
func (*Request) AppendSeals(seals []Seal, m *Message) []Seal { return m.AppendSeals(seals) }
