//go:build !unix

package child

import "os"

func kill(p *os.Process) {
	_ = p.Kill() // it fails only if the process has ended
}
