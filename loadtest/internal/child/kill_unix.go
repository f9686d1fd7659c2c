//go:build unix

package child

import (
	"os"
	"syscall"
)

// kill ends a process, and the group that it leads if it leads one. Either fails only if it has ended.
func kill(p *os.Process) {
	if p.Kill() == nil {
		_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
	}
}
