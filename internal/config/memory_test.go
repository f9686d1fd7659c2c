package config

import (
	"math"
	"testing"
)

func TestDefaultLimitsFitTheMemoryCap(t *testing.T) {
	usual := Limits{Body: 32 << 20, BodyMemory: 1 << 30, QueueBytes: 256 << 20}
	for memory, want := range map[int]Limits{
		math.MaxInt: usual,
		1536 << 20:  {Body: 32 << 20, BodyMemory: 512 << 20, QueueBytes: 128 << 20},
		192 << 20:   {Body: 32 << 20, BodyMemory: 64 << 20, QueueBytes: 32 << 20},
	} {
		if got := usual.fittedTo(memory); got != want {
			t.Errorf("within %d MiB: got %+v, want %+v", memory>>20, got, want)
		}
	}
}
