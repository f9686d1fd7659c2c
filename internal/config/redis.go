package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Redis is where several gateways keep what must agree quickly.
type Redis struct {
	Topology  Topology
	Addresses []string // host:port of the server, of the sentinels, or of some of the cluster's nodes
	Master    string   // the name that the sentinels know
	DB        int

	Username, Password string
	SentinelPassword   string

	TLS         bool
	RootCAs     *x509.CertPool   // nil trusts the system's
	Certificate *tls.Certificate // the client certificate, if any

	Prefix   string        // starts every key and channel, so that sets of gateways can share a server
	Timeout  time.Duration // the longest that a request waits
	WhenDown WhenDown
	// Gateways is the fewest gateways that limits are split between while Redis is down.
	Gateways int
}

// Topology is how Redis is run.
type Topology string

// The topologies, as a URL's scheme names them.
const (
	SingleRedis Topology = ""
	Sentinel    Topology = "sentinel"
	Cluster     Topology = "cluster"
)

// WhenDown is what becomes of a team's limits while Redis does not answer.
type WhenDown string

// Each gateway enforces its share of them, or refuses the team's requests.
const (
	DownShare  WhenDown = "share"
	DownRefuse WhenDown = "refuse"
)

// String names the servers, and has no secret.
func (r *Redis) String() string {
	return strings.TrimSpace(string(r.Topology) + " " + strings.Join(r.Addresses, ","))
}

// Equal reports whether two settings, which may be nil, are the same.
func (r *Redis) Equal(other *Redis) bool {
	if r == nil || other == nil {
		return r == other
	}
	a, b := *r, *other
	// A pool holds functions, and a renewed certificate can wait for the next start.
	a.RootCAs, b.RootCAs, a.Certificate, b.Certificate = nil, nil, nil, nil
	return reflect.DeepEqual(a, b)
}

const (
	// defaultRedisTimeout keeps the delay that a silent Redis adds to a request under 50 ms, even in a busy process.
	defaultRedisTimeout = 40 * time.Millisecond
	redisExample        = "write it like redis://:password@host:6379/0, with any @ / ? # or % in the password percent-encoded"
)

var redisPrefix = regexp.MustCompile(`^[\w.:-]{1,64}$`)

func readRedis(v value) *Redis {
	if !v.given() {
		return nil
	}
	r := &Redis{Prefix: "sluice", Timeout: defaultRedisTimeout, WhenDown: DownShare, Gateways: 1}
	if !v.is(mapping) {
		convert(v.hidden(), &r, r.withURL)
		return r
	}
	s := v.section()
	ok := convert(s.require("url", "add one, such as url: redis://cache:6379").hidden(), &r, r.withURL)
	asItIs := func(text string) (string, error) { return text, nil }
	convert(s.key("username"), &r.Username, asItIs)
	convert(s.key("password").hidden(), &r.Password, asItIs)
	if v := s.key("sentinel_password").hidden(); convert(v, &r.SentinelPassword, asItIs) && ok && r.Topology != Sentinel {
		v.errorf("is only for sentinels; start the url with redis+sentinel://, or remove it")
	}
	s.key("ca_file").certPool(&r.RootCAs)
	r.Certificate = readCertificate(s.key("client_certificate"))
	if ok && !r.TLS && (r.RootCAs != nil || r.Certificate != nil) {
		v.errorf("has a certificate, but its url does not ask for TLS; start that with rediss")
	}
	convert(s.key("prefix"), &r.Prefix, func(text string) (string, error) {
		if !redisPrefix.MatchString(text) {
			return "", errors.New("can't start a key; use up to 64 letters, digits and . : - _")
		}
		return text, nil
	})
	s.key("timeout").timeout(&r.Timeout)
	choose(s.key("when_down"), &r.WhenDown, DownShare, DownRefuse)
	s.key("gateways").integer(&r.Gateways, 1)
	return r
}

// withURL parses redis[s][+sentinel|+cluster]://[user:password@]host[:port][,host…][/master][/db].
func (r *Redis) withURL(text string) (*Redis, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	protocol, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	r.TLS, r.Topology = protocol == "rediss", Topology(topology)
	if protocol != "redis" && !r.TLS || r.Topology != SingleRedis && r.Topology != Sentinel && r.Topology != Cluster {
		return nil, errors.New("is not a Redis URL; start it with redis://, redis+sentinel:// or redis+cluster://, or with rediss for TLS")
	}
	if strings.ContainsAny(rest, "?#") {
		return nil, errors.New("has a ? or a #; options go beside url in a mapping, and a password must be percent-encoded")
	}
	authority, path, _ := strings.Cut(rest, "/")
	at := strings.LastIndex(authority, "@")
	if at >= 0 {
		user, password, _ := strings.Cut(authority[:at], ":")
		var badUser, badPassword error
		r.Username, badUser = url.PathUnescape(user)
		r.Password, badPassword = url.PathUnescape(password)
		if badUser != nil || badPassword != nil {
			return nil, errors.New("is malformed; " + redisExample)
		}
	}
	if strings.Contains(path, "@") || !r.parseAddresses(authority[at+1:]) {
		return nil, errors.New("is malformed; " + redisExample)
	}
	if r.Topology == SingleRedis && len(r.Addresses) > 1 {
		return nil, errors.New("has several hosts; start it with redis+sentinel:// or redis+cluster://")
	}
	return r, r.parsePath(strings.TrimSuffix(path, "/"))
}

func (r *Redis) parseAddresses(hosts string) bool {
	usualPort := "6379"
	if r.Topology == Sentinel {
		usualPort = "26379"
	}
	for address := range strings.SplitSeq(hosts, ",") {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = strings.Trim(address, "[]"), usualPort
		}
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !validHost(host) {
			return false
		}
		r.Addresses = append(r.Addresses, net.JoinHostPort(host, port))
	}
	return true
}

func (r *Redis) parsePath(path string) error {
	if r.Topology == Sentinel {
		r.Master, path, _ = strings.Cut(path, "/")
		if r.Master == "" {
			return errors.New("names no master; write it like redis+sentinel://host-1,host-2/mymaster")
		}
	}
	db, err := strconv.ParseUint(cmp.Or(path, "0"), 10, 16)
	r.DB = int(db)
	switch {
	case err != nil:
		return errors.New("does not end in a database's number; " + redisExample)
	case db != 0 && r.Topology == Cluster:
		return errors.New("names a database, and a cluster has only 0; remove it")
	}
	return nil
}
