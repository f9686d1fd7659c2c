//go:build unix

package redistest

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
)

// Do runs a command on a server without TLS or a password, and returns its reply as text.
func (s *Server) Do(args ...any) string {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer client.Close()
	reply, err := client.Do(context.Background(), args...).Result()
	if err != nil {
		s.t.Fatalf("%v: %v", args, err)
	}
	return fmt.Sprint(reply)
}

// FlushAll empties the server of keys and scripts.
func (s *Server) FlushAll() {
	s.Do("FLUSHALL")
	s.Do("SCRIPT", "FLUSH")
}

func (s *Server) await(text string, command ...any) {
	s.t.Helper()
	for start := time.Now(); !strings.Contains(s.Do(command...), text); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			s.t.Fatalf("%v never said %q", command, text)
		}
	}
}

func (s *Server) port() string { return s.Addr[strings.LastIndex(s.Addr, ":")+1:] }

// Sentinel is a master, its replica and one sentinel, which fails over when the master is killed.
type Sentinel struct{ Master, Replica, Watcher *Server }

// StartSentinel runs them until the test ends.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Master: Start(t, "--repl-diskless-sync-delay", "0")}
	s.Replica = Start(t, "--replicaof", "127.0.0.1", s.Master.port())
	s.Replica.await("master_link_status:up", "INFO", "replication")
	port, file := proctest.Port(t), filepath.Join(t.TempDir(), "sentinel.conf")
	settings := fmt.Sprintf("bind 127.0.0.1\nport %s\nsentinel monitor main 127.0.0.1 %s 1\nsentinel down-after-milliseconds main 1000\n", port, s.Master.port())
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	s.Watcher = &Server{Addr: net.JoinHostPort("127.0.0.1", port), t: t, args: []string{file, "--sentinel"}}
	t.Cleanup(s.Watcher.Kill)
	s.Watcher.Restart()
	s.Watcher.await("master-link-status:ok", "SENTINEL", "REPLICAS", "main")
	return s
}

// URL returns the sentinel's address as a configuration gives it.
func (s *Sentinel) URL() string { return "redis+sentinel://" + s.Watcher.Addr + "/main" }

// Cluster is three masters, each with a replica.
type Cluster struct{ Masters, Replicas []*Server }

const slotsEach = 5462

// StartCluster runs one until the test ends.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	var nodes []*Server
	for i := range 6 {
		bus := proctest.Port(t)
		node := Start(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "1000",
			"--cluster-require-full-coverage", "no", "--cluster-replica-validity-factor", "0", "--repl-diskless-sync-delay", "0")
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < 3 {
			node.Do("CLUSTER", "ADDSLOTSRANGE", i*slotsEach, min((i+1)*slotsEach, 16384)-1)
		}
		for _, other := range nodes {
			other.Do("CLUSTER", "MEET", "127.0.0.1", node.port(), bus)
		}
		nodes = append(nodes, node)
	}
	c := &Cluster{Masters: nodes[:3], Replicas: nodes[3:]}
	for i, replica := range c.Replicas {
		id := c.Masters[i].Do("CLUSTER", "MYID")
		replica.await(id, "CLUSTER", "NODES")
		replica.Do("CLUSTER", "REPLICATE", id)
	}
	for i, replica := range c.Replicas {
		replica.await("master_link_status:up", "INFO", "replication")
		for _, node := range nodes {
			node.await("slave "+c.Masters[i].Do("CLUSTER", "MYID"), "CLUSTER", "NODES")
			node.await("cluster_state:ok", "CLUSTER", "INFO")
			node.await("cluster_slots_ok:16384", "CLUSTER", "INFO")
		}
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the cluster, as a replica sees it:\n", c.Replicas[0].Do("CLUSTER", "NODES"))
		}
	})
	return c
}

// URL returns the cluster's address as a configuration gives it.
func (c *Cluster) URL() string {
	return "redis+cluster://" + c.Masters[0].Addr + "," + c.Masters[1].Addr + "," + c.Masters[2].Addr
}

// MasterOf returns the server that had a team's keys at the start. Killing it makes its replica take over.
func (c *Cluster) MasterOf(team string) *Server {
	var slot int
	_, _ = fmt.Sscan(c.Replicas[0].Do("CLUSTER", "KEYSLOT", "team:"+team), &slot) // it is a number
	return c.Masters[slot/slotsEach]
}

// AwaitSuccessor returns once a dead master's replica has taken over. Should the election stall, it orders that.
func (c *Cluster) AwaitSuccessor(dead *Server) {
	replica := c.Replicas[slices.Index(c.Masters, dead)]
	for start := time.Now(); !strings.Contains(replica.Do("INFO", "replication"), "role:master"); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > 15*time.Second {
			replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
			return
		}
	}
}
