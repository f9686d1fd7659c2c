package wire

import "github.com/sluice-gateway/sluice/internal/jsonscan"

// SealedSpans returns, in order, the places in the body of a message's blocks, calls
// and items that carry a seal. A backend may refuse those if they are edited.
func (r *Request) SealedSpans(m *Message) []jsonscan.Span {
	if len(r.AppendSeals(nil, m)) == 0 {
		return nil
	}
	whole := r.SpanOf(m)
	finder := sealedFinder{Scanner: jsonscan.New(whole.In(r.body)), offset: whole.Start}
	// A Responses item is sealed as a whole. A seal beside a turn's role does not cover its text.
	if finder.readValue() && !r.hasRole(m) {
		return []jsonscan.Span{whole}
	}
	return finder.spans
}

func (r *Request) hasRole(m *Message) bool {
	s := jsonscan.New(r.SpanOf(m).In(r.body))
	for members := s.Object(); members.Next(); {
		if string(members.Key) == "role" {
			return true
		}
	}
	return false
}

// sealedFinder collects the elements of lists that carry a seal.
type sealedFinder struct {
	jsonscan.Scanner
	offset int // of the scanner's text in the body
	spans  []jsonscan.Span
}

// readValue reports whether the next value has a seal that is in none of its lists.
func (f *sealedFinder) readValue() (sealed bool) {
	if f.Kind() == jsonscan.Array {
		for items := f.Array(); items.Next(); {
			if before := len(f.spans); f.readValue() {
				f.spans = append(f.spans[:before], jsonscan.Span{Start: items.Start, End: f.Pos()}.Shift(f.offset))
			}
		}
		return false
	}
	for members := f.Object(); members.Next(); {
		switch sealUseOf(members.Key) {
		case encrypts, signs:
			sealed = len(f.Value().Escaped()) > 0 || sealed
		case holdsSeals:
			sealed = f.readValue() || sealed
		case noSeal:
		}
	}
	return sealed
}
