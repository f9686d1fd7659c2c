package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// section is a mapping with fixed keys. Asking for a key is what makes it known:
// whatever else the mapping holds is reported by checkKeys.
type section struct {
	value
	known    []string
	required []requirement
}

type requirement struct{ key, remedy string }

// section reads v as a mapping with fixed keys. Left out or empty, it has none.
func (v value) section() *section {
	s := &section{value: v}
	if v.expectMapping() {
		v.r.sections = append(v.r.sections, s)
	}
	return s
}

func (v value) expectMapping() bool {
	if v.is(scalar) || v.is(list) {
		v.errorf("is not a mapping; write it as indented lines of key: value, with a space after each colon")
		return false
	}
	return !v.is(broken)
}

// key returns the value of one setting, which may be absent.
func (s *section) key(name string) value {
	s.known = append(s.known, name)
	if s.node != nil {
		if p, ok := s.node.find(name); ok {
			return s.child(name, p.key.line, p.value)
		}
	}
	return s.child(name, s.line, nil)
}

// require is key for a setting that has no default.
func (s *section) require(name, remedy string) value {
	v := s.key(name)
	if !v.given() {
		s.required = append(s.required, requirement{name, remedy})
	}
	return v
}

// checkKeys reports unknown and missing keys. A required key that is only
// misspelt counts as one mistake.
func (s *section) checkKeys() {
	where := s.subject()
	var misspelt []string
	for _, p := range s.pairs() {
		name := p.key.text
		// As in Compose files, x- keys at the top are a home for anchors.
		if slices.Contains(s.known, name) || s.path == "" && strings.HasPrefix(name, "x-") {
			continue
		}
		if key, _, glued := strings.Cut(name, ":"); glued && slices.Contains(s.known, key) {
			s.r.errorf(p.key.line, "%s in %s runs into its value; put a space after the colon", key, where)
			misspelt = append(misspelt, key)
			continue
		}
		quoted := ""
		if best, alike := nearest(name, s.known); alike {
			quoted = fmt.Sprintf(" %q", name)
			misspelt = append(misspelt, best)
		} else if !s.secret {
			quoted = quoteKey(name)
		}
		s.r.errorf(p.key.line, "unknown key%s in %s; %s", quoted, where, suggest(name, s.known))
	}
	for _, need := range s.required {
		if !slices.Contains(misspelt, need.key) {
			s.r.errorf(s.line, "%s has no %s; %s", where, need.key, need.remedy)
		}
	}
}

// entry is one of a mapping's values, under a name that the user chose.
type entry struct {
	name string
	value
}

// entries reads v as a mapping from names to values, and sorts it by name.
func (v value) entries() []entry {
	v.expectMapping()
	var entries []entry
	for _, p := range v.pairs() {
		e := entry{value: v.child(p.key.text, p.key.line, p.value)}
		key := value{r: v.r, node: p.key, line: p.key.line, path: "a name in " + v.path}
		if !key.name(&e.name) {
			continue
		}
		// Keys that differ as written can agree once expanded.
		if i := slices.IndexFunc(entries, func(o entry) bool { return o.name == e.name }); i >= 0 {
			e.errorf("has the same name as line %d; keep one of them", entries[i].line)
			continue
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return entries
}

// items reads v as a list. Anything else that is not empty is a list of one.
func (v value) items() []value {
	if v.is(scalar) || v.is(mapping) {
		return []value{v}
	}
	if !v.is(list) {
		return nil
	}
	items := make([]value, len(v.node.items))
	for i, n := range v.node.items {
		items[i] = value{r: v.r, node: n, line: n.line, path: fmt.Sprintf("%s[%d]", v.path, i), secret: v.secret}
	}
	return items
}

func (v value) pairs() []pair {
	if v.node == nil {
		return nil
	}
	return v.node.pairs
}

func (v value) child(key string, line int, n *node) value {
	if v.path != "" {
		key = v.path + "." + key
	}
	return value{r: v.r, node: n, line: line, path: key, secret: v.secret}
}
