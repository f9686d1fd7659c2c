package meter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ErrNoSuchPrice is returned, wrapped, for a name that a [PriceList] lacks.
var ErrNoSuchPrice = errors.New("no such price")

// PriceList holds prices by name. The zero PriceList is empty.
type PriceList struct {
	prices map[string]*Price
	faults map[string]error // entries that are listed but can't be used
}

// Lookup returns the named price. The error is [ErrNoSuchPrice] for
// a name that is not listed; any other says what is wrong with its entry.
func (l PriceList) Lookup(name string) (*Price, error) {
	if err := l.faults[name]; err != nil {
		return nil, err
	}
	price, ok := l.prices[name]
	if !ok {
		return nil, fmt.Errorf("%w: %q", ErrNoSuchPrice, name)
	}
	return price, nil
}

// Names returns the names that have a usable price, sorted.
func (l PriceList) Names() []string {
	return slices.Sorted(maps.Keys(l.prices))
}
