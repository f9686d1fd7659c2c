//go:build !linux

package memcap

import "math"

func dataLimit() uint64 { return math.MaxUint64 }
