package config

import (
	"crypto/sha256"
	"strconv"
	"strings"
)

// pathSeparator joins keys, since a name may hold a dot.
const pathSeparator = "\n"

// layout is what a file's shape can tell of whether its writer finished.
type layout struct {
	lines map[string]int // of each key and list item, by its path
	// lastWord is the digest of an unquoted value that the file ends in, with no newline after it.
	lastWord *Digest
}

// layoutOf takes a file that has been found valid.
func layoutOf(data []byte) layout {
	root, _ := new(reader).parse(data)
	l, text := layout{lines: map[string]int{}}, DecodeText(data)
	lastLine := strings.Count(text, "\n") + 1
	var walk func(path string, n *node)
	walk = func(path string, n *node) {
		if n == nil {
			return
		}
		if n.kind == scalar && !n.quoted && n.line == lastLine && strings.HasSuffix(text, n.text) {
			l.lastWord = new(sha256.Sum256([]byte(n.text)))
		}
		for i, item := range n.items {
			l.lines[path+pathSeparator+strconv.Itoa(i)] = item.line
			walk(path+pathSeparator+strconv.Itoa(i), item)
		}
		for _, p := range n.pairs {
			if path == "" && strings.HasPrefix(p.key.text, "x-") {
				continue // it only holds anchors, and is no setting
			}
			l.lines[path+pathSeparator+p.key.text] = p.key.line
			walk(path+pathSeparator+p.key.text, p.value)
		}
	}
	walk("", root.node)
	return l
}

// lacksEndOf reports whether all that was on an earlier file's last lines has gone.
func (l layout) lacksEndOf(earlier layout) bool {
	lastKept, last := 0, 0
	for path, line := range earlier.lines {
		if _, kept := l.lines[path]; kept {
			lastKept = max(lastKept, line)
		}
		last = max(last, line)
	}
	return lastKept < last
}
