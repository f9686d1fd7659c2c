package e2e

import (
	"testing"

	"golang.org/x/sys/unix"
)

// fillDisk makes every write to a file fail, for this process alone. Unlike a
// small file system, that needs no privilege.
func (p *process) fillDisk() (makeRoom func()) {
	p.t.Helper()
	pid := p.cmd.Process.Pid
	var usual unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual); err != nil {
		p.t.Fatal(err)
	}
	limit := func(size uint64) {
		if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil); err != nil {
			p.t.Fatal(err)
		}
	}
	limit(0)
	return func() { limit(usual.Cur) }
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	s := simulatedSite(t)
	g := s.serve()
	ids := g.answers("sim", 2)
	makeRoom := g.fillDisk()

	ids = append(ids, g.answers("sim", 5)...)
	g.waitForLog(`level=ERROR msg="trouble keeping cost records"`)
	ids = append(ids, g.answers("sim", 5)...)
	wantText(t, g.status(), "RECORDS ARE NOT DURABLE", "10 in memory, 0 dropped", "PROBLEM: records are not durable")

	makeRoom()
	g.waitForRecovery()
	g.kill()
	wantAnswered(t, s.records(), ids)
}

func TestStopWithAFullDiskCountsTheLoss(t *testing.T) {
	t.Parallel()
	g := simulatedSite(t).serve()
	g.fillDisk()
	g.answers("sim", 3)
	g.signal(unix.SIGTERM)
	if code := g.wait(); code != 1 {
		t.Errorf("the exit code is %d, want 1", code)
	}
	wantText(t, g.log.String(), "3 records were lost")
}
