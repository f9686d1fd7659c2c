package observe

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"go.opentelemetry.io/otel/trace"
)

// TraceparentLength is the length of the header that the gateway writes.
const TraceparentLength = 55

// traceparent is the header of W3C Trace Context. The zero value is none. The
// SDK's propagator would allocate for every request, sampled or not.
type traceparent struct {
	trace trace.TraceID
	span  trace.SpanID
	flags trace.TraceFlags
}

func parseTraceparent(header []byte) (p traceparent) {
	if len(header) < TraceparentLength || header[2] != '-' || header[35] != '-' || header[52] != '-' {
		return traceparent{}
	}
	var version, flags [1]byte
	readable := unhex(version[:], header[:2]) && unhex(p.trace[:], header[3:35]) && unhex(p.span[:], header[36:52]) && unhex(flags[:], header[53:55])
	// Only a later version may have more fields.
	whole := len(header) == TraceparentLength || version[0] > 0 && header[TraceparentLength] == '-'
	if !readable || !whole || version[0] == 0xff || !p.trace.IsValid() || !p.span.IsValid() {
		return traceparent{}
	}
	const sampledAndRandom = 0b11 // the flags that are defined; others must not be passed on
	p.flags = trace.TraceFlags(flags[0] & sampledAndRandom)
	return p
}

// unhex takes only lower case, as the standard says.
func unhex(to, text []byte) bool {
	for _, c := range text {
		if 'A' <= c && c <= 'F' {
			return false
		}
	}
	_, err := hex.Decode(to, text)
	return err == nil
}

func (p traceparent) appendTo(b []byte) []byte {
	b = hex.AppendEncode(append(b, "00-"...), p.trace[:])
	b = hex.AppendEncode(append(b, '-'), p.span[:])
	return hex.AppendEncode(append(b, '-'), []byte{byte(p.flags)})
}

func newTraceID() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:8], max(rand.Uint64(), 1))
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

func newSpanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], max(rand.Uint64(), 1))
	return id
}

// sampler decides as the SDK's samplers do, so that services with one ratio keep the same traces.
type sampler struct {
	followsParent bool
	below         uint64 // a bound on 63 bits of the trace's id
}

func newSampler(followsParent bool, share float64) sampler {
	return sampler{followsParent, uint64(share * (1 << 63))}
}

func (s sampler) samples(caller traceparent) bool {
	if s.followsParent && caller.span.IsValid() {
		return caller.flags.IsSampled()
	}
	return binary.BigEndian.Uint64(caller.trace[8:])>>1 < s.below
}
