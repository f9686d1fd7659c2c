//go:build unix

// Package redistest runs real Redis servers on free loopback ports, for tests.
package redistest

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
)

// Server is one redis-server, which keeps nothing on disk.
type Server struct {
	Addr string

	t       testing.TB
	args    []string
	process *exec.Cmd
	exited  <-chan struct{}
}

// Start runs a server, with more arguments for it, until the test ends.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	port := proctest.Port(t)
	s := &Server{Addr: "127.0.0.1:" + port, t: t}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()}, args...)
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// URL returns the server's address as a configuration gives it.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Restart starts the server again, empty, on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	program, err := exec.LookPath("redis-server")
	if err != nil && os.Getenv("CI") == "true" {
		s.t.Fatal("redis-server is not on PATH")
	} else if err != nil {
		s.t.Skip("redis-server is not on PATH")
	}
	process := exec.Command(program, s.args...)
	if s.exited, err = proctest.Start(process, syscall.SIGKILL); err != nil {
		s.t.Fatal(err)
	}
	s.process = process
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial("tcp", s.Addr)
		if err == nil {
			conn.Close()
			return
		}
		if time.Since(start) > 20*time.Second {
			s.t.Fatalf("redis-server did not start: %v", err)
		}
	}
}

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have ended by itself
		<-s.exited
		s.process = nil
	}
}

// Freeze has the server accept connections and answer nothing, until Thaw.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) {
	if err := s.process.Process.Signal(signal); err != nil {
		s.t.Errorf("signal redis-server: %v", err)
	}
}
