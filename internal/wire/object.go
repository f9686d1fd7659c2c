package wire

import (
	"bytes"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Member is one member of a JSON object.
type Member struct {
	Key   string
	Value jsonscan.Value
}

// memberList is a JSON object taken apart. Trimming is rare enough to afford that.
type memberList []Member

// An object with more members than this, or with a longer key, is not taken apart.
const (
	mostMembers = 256
	longestKey  = 256
)

// membersOf returns nil only for an object that is too wide to take apart.
func membersOf(value jsonscan.Value) memberList {
	o, s := memberList{}, jsonscan.New(value)
	for members := s.Object(); members.Next(); {
		if len(o) == mostMembers || len(members.Key) > longestKey {
			return nil
		}
		o = append(o, Member{string(members.Key), s.Value()})
	}
	return o
}

// memberOf returns the value of an object's member, or nil if it is absent or null.
func memberOf(object jsonscan.Value, key string) (value jsonscan.Value) {
	s := jsonscan.New(object)
	for members := s.Object(); members.Next(); {
		if string(members.Key) == key && s.Kind() != jsonscan.Null {
			value = s.Value()
		}
	}
	return value
}

// get returns a member's value, or nil if it is absent or null.
func (o memberList) get(key string) jsonscan.Value {
	for _, m := range slices.Backward(o) {
		if m.Key == key && m.Value.Kind() != jsonscan.Null {
			return m.Value
		}
	}
	return nil
}

// set reports whether it has changed anything. A nil value removes the member.
func (o *memberList) set(key string, value jsonscan.Value) bool {
	if bytes.Equal(o.get(key), value) {
		return false
	}
	*o = slices.DeleteFunc(*o, func(m Member) bool { return m.Key == key })
	if value != nil {
		*o = append(*o, Member{key, value})
	}
	return true
}

func (o memberList) json() jsonscan.Value {
	pieces := [][]byte{[]byte("{")}
	for i, m := range o {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, jsonscan.Quote(m.Key), []byte(":"), m.Value)
	}
	return bytes.Join(append(pieces, []byte("}")), nil)
}
