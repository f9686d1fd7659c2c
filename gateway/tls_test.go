package gateway_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// identity is a self-signed certificate for the loopback address.
type identity struct {
	certFile, keyFile string
	roots             *x509.CertPool
}

func newIdentity(t *testing.T) identity {
	dir := t.TempDir()
	return identityAt(t, filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
}

func identityAt(t *testing.T, certFile, keyFile string) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	must(t, os.WriteFile(certFile, certPEM, 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
	id := identity{certFile, keyFile, x509.NewCertPool()}
	id.roots.AppendCertsFromPEM(certPEM)
	return id
}

func (id identity) yaml() string { return fmt.Sprintf("{cert: %q, key: %q}", id.certFile, id.keyFile) }

// trust gives the test a new client, which trusts only this certificate.
func (g rig) trust(id identity) {
	g.Client.CloseIdleConnections()
	g.Client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: id.roots}}
}

func TestBothPortsServeTLSAndReloadTheirCertificates(t *testing.T) {
	t.Parallel()
	id, held := newIdentity(t), make(gate)
	g, _ := inFrontOf(t, inTurn(held.midStream, answering), "tls: "+id.yaml(), "admin: {tls: "+id.yaml()+"}")
	equal(t, "both are https", strings.HasPrefix(g.URL, "https:") && strings.HasPrefix(g.AdminURL, "https:"), true)
	g.trust(id)
	s := g.stream(chat("m", "hi", streamed))
	equal(t, "readiness", g.Do(http.MethodGet, g.AdminURL+"/readyz", "").Status, 200)

	g.trust(identityAt(t, id.certFile, id.keyFile))
	must(t, g.Reload())
	equal(t, "cost", costOf(g.Record(answered(t, g.Post(chatPath, chat("m", "hi"))).ID())), usualCost)
	close(held)
	equal(t, "the stream from before", s.rest(), token("Hello")+finishEvent+doneEvent)
}

func TestAnHTTPSBackendIsTrustedOnlyByItsAuthority(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	pair, err := tls.LoadX509KeyPair(id.certFile, id.keyFile)
	must(t, err)
	secure := httptest.NewUnstartedServer(vllm(t, answering).Config.Handler)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(secure.Close)

	const yaml = `models: {m: {backends: [{url: %q, ca_file: %q}]}}`
	other := newIdentity(t)
	g := start(t, yaml, secure.URL, other.certFile)
	refused(t, g.Post(chatPath, chat("m", "hi")), 503, "no_backend")
	contains(t, "status", strings.Join(g.replica().Problems, "\n"), "certificate")

	g.reload(yaml, secure.URL, id.certFile)
	g.await("the backend is healthy", func() bool { return g.replica().Healthy })
	equal(t, "reply", g.Post(chatPath, chat("m", "hi")).Body, completion(usualUsage))
	equal(t, "stream", g.Post(chatPath, chat("m", "hi", streamed)).Body, token("Hello")+finishEvent+doneEvent)

	// Connections made under the old authority must not outlive it.
	g.reload(yaml, secure.URL, other.certFile)
	g.await("the backend is no longer trusted", func() bool { return !g.replica().Healthy })
}
