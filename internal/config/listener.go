package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// listener holds the settings that the application and admin ports share.
type listener struct {
	addr           string // empty if it was wrong
	from           value  // where addr was set
	cert           *tls.Certificate
	allowAnonymous bool
}

type flag struct{ name, value string }

// readListener reads one port's settings. Guard is the setting that makes the
// port ask who is calling: teams or admin.tokens.
func readListener(s *section, guard value, defaultAddr string, override flag) listener {
	l := listener{from: s.key("listen"), cert: readCertificate(s.key("tls"))}
	if override.value != "" {
		l.from = value{r: s.r, path: override.name, node: &node{kind: scalar, text: override.value}}
	}
	if !l.from.given() {
		l.addr = defaultAddr
	}
	convert(l.from, &l.addr, parseListen)

	anonymous := s.key("allow_anonymous")
	anonymous.boolean(&l.allowAnonymous)
	open := !guard.given() || guard.empty()
	switch {
	case open && !l.allowAnonymous && l.addr != "" && !IsLoopback(l.addr):
		l.from.errorf("can be reached from other machines, and with no %s anyone could use it; add %[1]s, listen on 127.0.0.1, or set %s: true",
			guard.path, anonymous.path)
	case guard.empty():
		guard.warnf("is empty, so the port lets everyone in; add an entry to close it")
	case !open && l.allowAnonymous:
		anonymous.warnf("has no effect while there are %s; remove it, so that losing them can't open the port", guard.path)
	}
	return l
}

// checkOpenListener checks a port that asks for no key, when there is no file
// in which to say that this is meant.
func checkOpenListener(f flag, allow, guard string) error {
	addr, err := parseListen(f.value)
	if err != nil {
		return fmt.Errorf("%s %w", f.name, err)
	}
	if !IsLoopback(addr) {
		return fmt.Errorf("%s %s can be reached from other machines, and anyone could use it; use --config with a file that has %s or %s: true",
			f.name, addr, guard, allow)
	}
	return nil
}

func checkDistinct(app, admin listener) {
	if !overlap(app.addr, admin.addr) {
		return
	}
	if !admin.from.given() {
		app, admin = admin, app
	}
	admin.from.errorf("has the same port as %s; give each its own", app.from.path)
}

func parseListen(s string) (string, error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil || host != "" && !validHost(host) {
		return "", errors.New("is not an address; write host:port, such as 127.0.0.1:4100, or :4100 for every interface")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", errors.New("has a bad port; use one from 1 to 65535, or 0 for any that is free")
	}
	return s, nil
}

// splitListen returns the parts of a listening address, with the host spelt in
// one way and empty for every interface. A malformed address has port 0.
func splitListen(addr string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(addr)
	port, _ = strconv.Atoi(digits)
	switch ip := net.ParseIP(host); {
	case strings.EqualFold(host, "localhost"):
		host = "127.0.0.1"
	case ip.IsUnspecified():
		host = ""
	case ip != nil:
		host = ip.String()
	}
	return host, port
}

// IsLoopback reports whether only this machine can reach an address. It looks up
// no names: what one resolves to can change after the check.
func IsLoopback(addr string) bool {
	host, _ := splitListen(addr)
	return net.ParseIP(host).IsLoopback()
}

// overlap reports whether two addresses could not both be listened on.
func overlap(a, b string) bool {
	hostA, portA := splitListen(a)
	hostB, portB := splitListen(b)
	return portA == portB && portA != 0 && (hostA == hostB || hostA == "" || hostB == "")
}

func readCertificate(v value) *tls.Certificate {
	if v.empty() {
		v.warnf("is empty, so the port serves plain HTTP; add cert and key, or remove it")
	}
	if !v.given() || v.empty() {
		return nil
	}
	s := v.section()
	var certPEM, keyPEM string
	haveCert := s.require("cert", "add the path of the PEM certificate chain").fileText(&certPEM)
	haveKey := s.require("key", "add the path of the PEM private key").hidden().fileText(&keyPEM)
	if !haveCert || !haveKey {
		return nil
	}
	cert, err := tls.X509KeyPair([]byte(certPEM), []byte(keyPEM))
	if err != nil {
		v.errorf("cannot be used (%s); give a PEM certificate and its own unencrypted key", strings.TrimPrefix(err.Error(), "tls: "))
		return nil
	}
	return &cert
}

// IsLocalhost reports whether a name in lower case is one that no DNS server has a say in.
func IsLocalhost(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

func readHosts(v value) (hosts []string) {
	for _, item := range v.items() {
		var host string
		if convert(item, &host, parseHost) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func parseHost(text string) (string, error) {
	host := strings.TrimSuffix(strings.ToLower(text), ".")
	if !validHost(host) {
		return "", errors.New("is not a host's name; write one such as sluice.example.com, with no scheme, port or wildcard")
	}
	return host, nil
}
