//go:build unix

// Package pgtest runs real PostgreSQL servers on free loopback ports, for tests.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-gateway/sluice/internal/testkit/freeport"
	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
)

const user = "sluice"

// Options are how a server differs from one that trusts everybody.
type Options struct {
	Password string // which it then asks for
	TLS      bool   // with a certificate that nobody trusts
}

// Server is one PostgreSQL, whose data outlasts Stop and not a crash of the machine.
type Server struct {
	Addr string

	options     Options
	bin, dir    string
	owner       *syscall.Credential // nil unless the tests run as root, which PostgreSQL refuses
	process     *exec.Cmd
	exited      <-chan struct{}
	frozen      []int
	databases   atomic.Int32
	releasePort func()
}

// Start runs a server of the test's own, which it may stop or freeze, until the test ends.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := newServer(programs(t), options)
	t.Cleanup(s.remove)
	must(t, err)
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// programs returns the directory that has initdb and postgres.
func programs(t testing.TB) string {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is sound
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 && os.Getenv("CI") == "true" {
		t.Fatal("PostgreSQL is not installed")
	} else if len(found) == 0 {
		t.Skip("PostgreSQL is not installed")
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	must(t, err)
	return filepath.Dir(initdb)
}

// newServer returns a server that must be removed, even with an error.
func newServer(bin string, options Options) (s *Server, err error) {
	s = &Server{bin: bin, options: options}
	port, release, err := freeport.Reserve()
	if err != nil {
		return s, err
	}
	s.Addr, s.releasePort = "127.0.0.1:"+port, release
	if err := s.initialise(); err != nil {
		return s, err
	}
	return s, s.start()
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.bin, program), args...)
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return command
}

func (s *Server) start() error {
	_, port, _ := net.SplitHostPort(s.Addr)
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-B", "32MB", "-N", "200", "-c", "full_page_writes=off"}
	if s.options.TLS {
		args = append(args, "-l", "-c", "ssl_cert_file=../server.pem", "-c", "ssl_key_file=../server.pem")
	}
	var log strings.Builder
	process := s.command("postgres", args...)
	process.Stderr = &log
	exited, err := proctest.Start(process, syscall.SIGQUIT)
	if err != nil {
		return err
	}
	s.process, s.exited = process, exited
	for began := time.Now(); ; {
		err := s.exec("SELECT 1")
		if err == nil || time.Since(began) > time.Minute {
			return err
		}
		select {
		case <-exited:
			return errors.New("PostgreSQL did not start: " + log.String())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *Server) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// URL returns the address of a database, as a configuration gives it.
func (s *Server) URL(database string) string {
	address := url.URL{Scheme: "postgres", User: url.User(user), Host: s.Addr, Path: "/" + database}
	if s.options.Password != "" {
		address.User = url.UserPassword(user, s.options.Password)
	}
	return address.String()
}

// Database makes an empty database, and returns its URL.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test_", s.databases.Add(1))
	must(t, s.exec("CREATE DATABASE "+name))
	return s.URL(name)
}

// Stop ends every session and then the server.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Start runs a stopped server again, on the same port and with the same data.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	must(t, s.start())
}

func (s *Server) end(signal syscall.Signal) {
	if s.process != nil {
		s.Thaw()
		_ = s.process.Process.Signal(signal) // it may have ended by itself
		<-s.exited
		s.process = nil
	}
}

func (s *Server) remove() {
	s.end(syscall.SIGQUIT)
	os.RemoveAll(s.dir)
	if s.releasePort != nil {
		s.releasePort()
	}
}

// Freeze has the server and its sessions answer nothing, until Thaw. It needs Linux.
func (s *Server) Freeze(t testing.TB) {
	t.Helper()
	pid := s.process.Process.Pid
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	s.frozen = []int{pid}
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	if err != nil {
		t.Skipf("can't list PostgreSQL's sessions: %v", err)
	}
	for field := range strings.FieldsSeq(string(children)) {
		if child, err := strconv.Atoi(field); err == nil && syscall.Kill(child, syscall.SIGSTOP) == nil {
			s.frozen = append(s.frozen, child)
		}
	}
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw() {
	for _, pid := range slices.Backward(s.frozen) {
		_ = syscall.Kill(pid, syscall.SIGCONT) // one that has gone needs no thawing
	}
	s.frozen = nil
}
