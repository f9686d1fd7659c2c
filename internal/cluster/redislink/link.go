// Package redislink connects a gateway to Redis, whether that is one server,
// a master watched by sentinels, or a cluster.
//
// No command is retried: one whose reply is lost may have run, and only its
// caller knows whether running it again is safe.
package redislink

import (
	"context"
	"crypto/tls"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/sluice-gateway/sluice/internal/config"
)

// stepTimeout bounds any one step of talking to Redis. Requests give up sooner, by their own deadlines.
const stepTimeout = time.Second

// Link is a gateway's connections to Redis. It is safe for concurrent use.
type Link struct {
	Client   redis.UniversalClient
	Settings *config.Redis

	gateways atomic.Int32
}

func clientOptions(s *config.Redis) *redis.UniversalOptions {
	options := &redis.UniversalOptions{
		Addrs: s.Addresses, MasterName: s.Master, IsClusterMode: s.Topology == config.Cluster, DB: s.DB,
		Username: s.Username, Password: s.Password, SentinelPassword: s.SentinelPassword,
		MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
		DialTimeout: stepTimeout, ReadTimeout: stepTimeout, WriteTimeout: stepTimeout, PoolTimeout: stepTimeout,
		DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if s.TLS {
		options.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: s.RootCAs}
		if s.Certificate != nil {
			options.TLSConfig.Certificates = []tls.Certificate{*s.Certificate}
		}
	}
	return options
}

// silenceLibrary stops go-redis writing to standard error at every failed dial. Its callers report those.
var silenceLibrary = sync.OnceFunc(func() { redis.SetLogger(silence{}) })

type silence struct{}

func (silence) Printf(context.Context, string, ...any) {}

// Key returns the name of a key that belongs to this set of gateways.
func (l *Link) Key(name string) string { return l.Settings.Prefix + ":" + name }

// Channel is like Key, for a channel. Redis shares channels between its databases, so the name includes the database's number.
func (l *Link) Channel(name string) string { return l.Key(strconv.Itoa(l.Settings.DB) + ":" + name) }

// Gateways returns how many gateways there are, this one included. While Redis
// is down it is the last number that was known.
func (l *Link) Gateways() int { return max(int(l.gateways.Load()), l.Settings.Gateways, 1) }

// SetGateways notes how many gateways have been heard from, this one included.
func (l *Link) SetGateways(n int) { l.gateways.Store(int32(n)) }

// RefreshTopology should follow a failure. It has a cluster's layout read again, in case a master has been replaced.
func (l *Link) RefreshTopology() {
	if cluster, ok := l.Client.(*redis.ClusterClient); ok {
		cluster.ReloadState(context.Background())
	}
}

// Close ends the connections. A nil Link has none.
func (l *Link) Close() {
	if l != nil {
		_ = l.Client.Close() // nothing can be done about it
	}
}
