//go:build (amd64 || arm64) && !nodirect && race

package direct

import "syscall"

// Package syscall tells the race detector that a write comes before the read that
// gets it, and raw calls go past that. These empty calls tell it the same, so that
// tests with the detector can run the raw calls that ship.

func raceRelease() { _, _ = syscall.Write(-1, nil) }

func raceAcquire(fd uintptr) { _, _ = syscall.Read(int(fd), nil) }
