package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
	broken // already reported
)

// node is YAML with anchors and merges resolved. Scalars stay as they were
// written, so that the setting decides what 1.10, 007 or off means.
type node struct {
	kind   kind
	line   int
	text   string
	quoted bool
	items  []*node
	pairs  []pair
}

type pair struct{ key, value *node }

func (n *node) find(key string) (pair, bool) {
	i := slices.IndexFunc(n.pairs, func(p pair) bool { return p.key.text == key })
	if i < 0 {
		return pair{}, false
	}
	return n.pairs[i], true
}

// parse returns the file's one document. It fails only when the mistakes that
// it has reported leave nothing to go on with.
func (r *reader) parse(data []byte) (root value, ok bool) {
	text := r.tidySpace(DecodeText(data))
	if len(r.problems) > 0 {
		return value{}, false
	}
	file, err := parser.ParseBytes([]byte(mask(text)), 0, parser.AllowDuplicateMapKey())
	if err != nil {
		r.syntaxError(err, text)
		return value{}, false
	}
	root = value{r: r, line: 1}
	b := treeBuilder{r: r, anchors: map[string]*node{}}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.node != nil {
			r.errorf(lineOf(doc.Body), "a second YAML document starts here; remove the --- above it")
			break
		}
		root.node = b.build(doc.Body)
	}
	return root, true
}

// syntaxError reports the parser's complaint without the excerpts that it
// quotes, since they may be of a secret.
func (r *reader) syntaxError(err error, text string) {
	line, what := 1, "cannot be parsed"
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		line = e.GetToken().Position.Line
		what, _, _ = strings.Cut(e.GetMessage(), `"`)
		what = strings.TrimRight(what, ": ")
	}
	var source string
	if lines := strings.Split(text, "\n"); line >= 1 && line <= len(lines) {
		source = lines[line-1]
	}
	remedy := "check the indentation and brackets here and just above, and quote a value that has special characters"
	switch {
	case strings.HasPrefix(source, "```"):
		remedy = "remove the Markdown fences around the configuration"
	case strings.ContainsAny(source, curlyQuotes):
		remedy = `replace the typographic quotes with straight ones (")`
	}
	r.errorf(line, "not valid YAML (%s); %s", what, remedy)
}

const curlyQuotes = "“”„‘’‚«»"

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }

type treeBuilder struct {
	r       *reader
	anchors map[string]*node
}

func (b treeBuilder) build(n ast.Node) *node {
	switch n := n.(type) {
	case *ast.NullNode:
		return &node{kind: null, line: lineOf(n), text: n.Token.Value}
	case *ast.MappingNode:
		return b.mapping(n)
	case *ast.MappingKeyNode:
		return b.build(n.Value)
	case *ast.SequenceNode:
		l := &node{kind: list, line: lineOf(n)}
		for _, item := range n.Values {
			l.items = append(l.items, b.build(item))
		}
		return l
	case *ast.AnchorNode:
		anchored := b.build(n.Value)
		b.anchors[n.Name.GetToken().Value] = anchored
		return anchored
	case *ast.AliasNode:
		if anchored, ok := b.anchors[n.Value.GetToken().Value]; ok {
			return anchored
		}
		return b.refuse(n, "this *alias has no &anchor above it; define the anchor first, or quote a value that starts with *")
	case *ast.TagNode:
		if n.Value != nil && strings.HasPrefix(n.Start.Value, "!!") && n.Start.Value != "!!binary" {
			return b.build(n.Value)
		}
		return b.refuse(n, "YAML tags are not supported; use ${VAR} for the environment, or quote a value that starts with !")
	case *ast.LiteralNode:
		return &node{kind: scalar, line: lineOf(n), text: unmask(n.Value.Value)}
	case ast.ScalarNode:
		return b.scalar(n)
	default:
		return b.refuse(n, "this YAML is not understood; write plain keys, lists and values")
	}
}

func (b treeBuilder) refuse(n ast.Node, problem string) *node {
	b.r.errorf(lineOf(n), "%s", problem)
	return &node{kind: broken, line: lineOf(n)}
}

func (b treeBuilder) scalar(n ast.Node) *node {
	t := n.GetToken()
	switch {
	case t.Type == token.StringType && strings.IndexAny(t.Value, curlyQuotes) == 0:
		return b.refuse(n, `YAML does not read typographic quotes as quotes; replace them with straight ones (")`)
	case strings.ContainsRune(t.Value, '\uFFFD'):
		return b.refuse(n, "this line is not UTF-8; save the file as UTF-8")
	}
	return &node{kind: scalar, line: lineOf(n), text: unmask(t.Value), quoted: t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType}
}

func (b treeBuilder) mapping(n *ast.MappingNode) *node {
	m := &node{kind: mapping, line: lineOf(n)}
	var merged []*node
	for _, p := range n.Values {
		if p.Key.IsMergeKey() {
			if from := b.build(p.Value); from.kind == list {
				merged = append(merged, from.items...)
			} else {
				merged = append(merged, from)
			}
			continue
		}
		key, val := b.build(p.Key), b.build(p.Value)
		if first, ok := m.find(key.text); ok && key.kind != broken {
			b.r.errorf(key.line, "duplicate key%s, first set on line %d; keep one of them", quoteKey(key.text), first.key.line)
		} else if key.kind != broken {
			m.pairs = append(m.pairs, pair{key, val})
		}
	}
	// A mapping's own keys win over merged ones, and earlier merges over later.
	for _, from := range merged {
		if from.kind == scalar || from.kind == list {
			b.r.errorf(from.line, "<< can merge only mappings; point it at the anchor of one, as in <<: *defaults")
		}
		for _, p := range from.pairs {
			if _, ok := m.find(p.key.text); !ok {
				m.pairs = append(m.pairs, p)
			}
		}
	}
	return m
}
