package redislink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/config"
)

// Open fails if Redis refuses the gateway, but not if it is out of reach.
func Open(settings *config.Redis, log *slog.Logger) (*Link, error) {
	l := newLink(settings)
	err := l.try(context.Background())
	if remedyFor(err) != "" {
		l.Close()
		return nil, l.explain(err)
	}
	if err != nil {
		log.Warn("can't reach Redis yet", "redis", settings.String(), "error", l.explain(err))
	}
	return l, nil
}

// Probe returns how long Redis takes to run a script, on a connection that is open already.
func Probe(ctx context.Context, settings *config.Redis) (time.Duration, error) {
	l := newLink(settings)
	defer l.Close()
	if err := l.try(ctx); err != nil {
		return 0, l.explain(err)
	}
	began := time.Now()
	if err := l.runScript(ctx); err != nil {
		return 0, l.explain(err)
	}
	return time.Since(began), nil
}

func newLink(settings *config.Redis) *Link {
	silenceLibrary()
	return &Link{Client: redis.NewUniversalClient(clientOptions(settings)), Settings: settings}
}

var (
	errCluster  = errors.New("it is a node of a cluster")
	errSentinel = errors.New("it is a sentinel")
	errNoMaster = errors.New("the sentinels know no master of that name")

	errSentinelPassword = errors.New("a sentinel refuses the gateway's password")
)

func (l *Link) try(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	switch l.Settings.Topology {
	case config.Sentinel:
		if err := l.askSentinels(ctx); err != nil {
			return err
		}
	case config.SingleRedis:
		info := l.Client.Info(ctx, "server").Val() // a user may be denied it, and the script shows any other fault
		if strings.Contains(info, "_mode:cluster") {
			return errCluster
		} else if strings.Contains(info, "_mode:sentinel") {
			return errSentinel
		}
	}
	if err := l.runScript(ctx); err != nil {
		return err
	}
	// Since Redis 7 a new user may use no channel, so that is tried too.
	return l.Client.Publish(ctx, l.Channel("probe"), "").Err()
}

// runScript writes, which a read-only replica refuses, and changes nothing.
func (l *Link) runScript(ctx context.Context) error {
	return l.Client.Eval(ctx, "return redis.call('DEL', KEYS[1])", []string{l.Key("probe")}).Err()
}

// askSentinels returns the refusal of the first sentinel that answers, which go-redis would report as none answering.
func (l *Link) askSentinels(ctx context.Context) error {
	s := l.Settings
	for _, address := range s.Addresses {
		options := clientOptions(s).Simple()
		options.Addr, options.DB, options.Username, options.Password = address, 0, "", s.SentinelPassword
		sentinel := redis.NewSentinelClient(options)
		err := sentinel.GetMasterAddrByName(ctx, s.Master).Err()
		_ = sentinel.Close() // it has given its answer
		switch {
		case errors.Is(err, redis.Nil):
			return errNoMaster
		case redis.IsAuthError(err):
			return errSentinelPassword
		case err == nil || remedyFor(err) != "":
			return err
		}
	}
	return nil
}

// explain turns an error into one for an operator. A server can quote a command that it does not know, so the passwords are taken out.
func (l *Link) explain(err error) error {
	text := err.Error()
	for _, secret := range []string{l.Settings.Password, l.Settings.SentinelPassword} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	if remedy := remedyFor(err); remedy != "" {
		return fmt.Errorf("redis (%s) can't be used: %s; %s", l.Settings, strings.TrimRight(text, ". "), remedy)
	}
	if strings.Contains(text, "READONLY") { // which a failover may yet mend
		return fmt.Errorf("redis (%s) is a read-only replica; name its master, or the sentinels", l.Settings)
	}
	return fmt.Errorf("redis (%s) does not answer: %s", l.Settings, text)
}

// remedies match an error's text, since the sentinel and cluster clients pass some replies on only as text.
var remedies = []struct{ symptom, remedy string }{
	{"WRONGPASS", "check the user and the password"},
	{"NOAUTH", "give the password, after a colon: redis://:password@host"},
	{errSentinelPassword.Error(), "give theirs as redis.sentinel_password"},
	{"ERR AUTH", "it asks for no password, so remove that"},
	{"NOPERM", "let the user run scripts, and use the keys and channels that start with redis.prefix"},
	{"DB index is out of range", "end the url in the number of a database that it has"},
	{"not allowed in cluster mode", "start the url with redis+cluster://, and name no database"},
	{errCluster.Error(), "start the url with redis+cluster://"},
	{errSentinel.Error(), "start the url with redis+sentinel://, and end it in the master's name"},
	{errNoMaster.Error(), "end the url in the name that they monitor"},
	{"cluster support disabled", "start the url with redis://"},
	{"unknown command", "check that the url's scheme says what the server is: redis://, redis+sentinel:// or redis+cluster://"},
	{"certificate required", "give one as redis.client_certificate"},
}

// remedyFor says how to mend an error, or returns "" for one that may pass by itself.
func remedyFor(err error) string {
	if err == nil {
		return ""
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "give its authority's certificate as redis.ca_file"
	}
	for _, r := range remedies {
		if strings.Contains(err.Error(), r.symptom) {
			return r.remedy
		}
	}
	return ""
}
