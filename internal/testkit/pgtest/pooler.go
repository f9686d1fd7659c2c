//go:build unix

package pgtest

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/freeport"
	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
)

// A few sessions serve all clients in turn, so that nothing can rely on having the same one twice.
const poolerSettings = `[databases]
%s = host=%s port=%s user=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = trust
auth_file = %s
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`

// Pooled runs a real PgBouncer in transaction mode before a database, until the test ends, and returns its URL.
func Pooled(t testing.TB, database string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("PgBouncer is not installed")
	} else if err != nil {
		t.Skip("PgBouncer is not installed")
	}
	address, err := url.Parse(database)
	must(t, err)
	port, release, err := freeport.Reserve()
	must(t, err)
	t.Cleanup(release)

	settings, users := filepath.Join(t.TempDir(), "pgbouncer.ini"), filepath.Join(t.TempDir(), "users.txt")
	must(t, os.WriteFile(users, fmt.Appendf(nil, "%q \"\"\n", user), 0o600))
	must(t, os.WriteFile(settings, fmt.Appendf(nil, poolerSettings, address.Path[1:], address.Hostname(), address.Port(), user, port, users), 0o600))
	process := exec.Command(program, settings)
	if os.Geteuid() == 0 { // which PgBouncer refuses, once it has read its settings
		process.Args = append(process.Args, "--user", "nobody")
	}
	var log strings.Builder
	process.Stderr = &log
	exited, err := proctest.Start(process, syscall.SIGKILL)
	must(t, err)
	t.Cleanup(func() {
		_ = process.Process.Kill() // it may have ended by itself
		<-exited
	})

	address.Host = "127.0.0.1:" + port
	for {
		if conn, err := net.Dial("tcp", address.Host); err == nil {
			conn.Close()
			return address.String()
		}
		select {
		case <-exited:
			t.Fatal("PgBouncer did not start: " + log.String())
		case <-time.After(10 * time.Millisecond):
		}
	}
}
