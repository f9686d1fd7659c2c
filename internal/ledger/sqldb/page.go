package sqldb

import (
	"errors"
)

// The sizes of a page of results.
const (
	defaultPageSize = 100
	MaxPageSize     = 1000
)

// ErrBadCursor is returned for a cursor that the same kind of query did not give out.
var ErrBadCursor = errors.New(`bad cursor: pass the "next" of an earlier page unchanged`)

// PageSize returns the size of a page for a limit: 100 if that is not positive, and at most MaxPageSize.
func PageSize(limit int) int {
	if limit <= 0 {
		return defaultPageSize
	}
	return min(limit, MaxPageSize)
}
