//go:build (amd64 || arm64) && !nodirect && !race

package direct

func raceRelease() {}

func raceAcquire(uintptr) {}
