package console

import (
	"maps"
	"net/url"
	"slices"
	"strings"
)

// links makes the URLs on a page. Each method takes changes to the query as pairs of name and value, where an
// empty value removes the parameter.
type links struct {
	path   string     // of this page
	query  url.Values // of this page
	period string     // the preset that this page shows, even if it is only the page's default
}

// to returns the URL of a page, for the period, team and model that the user has chosen.
func (l links) to(path string, changes ...string) string {
	return address(path, withParams(l.sticky(), changes...))
}

// drill is like to, but also passes on this page's default period, which the other page's default would replace.
func (l links) drill(path string, changes ...string) string {
	return l.to(path, append([]string{"period", l.period}, changes...)...)
}

// here returns the address of this page, with all its parameters.
func (l links) here(changes ...string) string {
	return address(l.path, withParams(l.query, append([]string{"done", "", "csv", ""}, changes...)...))
}

// selection returns the parameters that say what the page is about, without the position in a long table.
func (l links) selection() url.Values {
	return withParams(l.query, "done", "", "csv", "", "cursor", "")
}

func (l links) csv(table string) string { return l.here("csv", table, "cursor", "") }

// sticky returns the parameters that are kept from page to page.
func (l links) sticky() url.Values {
	kept := url.Values{}
	for _, name := range []string{"period", "from", "to", "team", "model"} {
		kept = withParams(kept, name, l.query.Get(name))
	}
	return kept
}

// withParams returns a copy of a query with some changes, which are pairs of name and value. An empty value
// removes the parameter.
func withParams(query url.Values, changes ...string) url.Values {
	query = maps.Clone(query)
	for pair := range slices.Chunk(changes, 2) {
		query.Set(pair[0], pair[1])
		if pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return query
}

func address(path string, query url.Values) string {
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// localPath returns text if it is a path on this site, and otherwise "/". A crafted link then can't redirect a
// user to another site.
func localPath(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "" || u.Host != "" || !strings.HasPrefix(u.Path, "/") || strings.HasPrefix(u.Path, "//") || strings.Contains(u.Path, `\`) {
		return "/"
	}
	return u.String()
}
