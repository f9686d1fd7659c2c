//go:build !linux

package proctest

import (
	"os/exec"
	"syscall"
)

func signalWhenOrphaned(*exec.Cmd, syscall.Signal) {}
