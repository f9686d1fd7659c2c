package e2e

import "syscall"

// endWithParent covers an interrupt or a timeout, after which no cleanup runs.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGTERM }
