package memcap

import (
	"math"
	"syscall"
)

func dataLimit() uint64 {
	limit := syscall.Rlimit{Cur: math.MaxUint64}
	_ = syscall.Getrlimit(syscall.RLIMIT_DATA, &limit) // a failure leaves it unlimited
	return limit.Cur
}
