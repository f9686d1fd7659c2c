//go:build unix

package redislink_test

import (
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
)

func write(t *testing.T, text []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startTLS returns a server's address, and the file of its certificate.
func startTLS(t *testing.T) (address, certFile string) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	port, certFile := proctest.Port(t), write(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	redistest.Start(t, "--requirepass", "s3cret", "--tls-port", port, "--tls-auth-clients", "no", "--tls-cert-file", certFile,
		"--tls-key-file", write(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return "127.0.0.1:" + port, certFile
}

func TestOnlyWhatWaitingCannotMendStopsStartUp(t *testing.T) {
	locked := redistest.Start(t, "--requirepass", "s3cret",
		"--user", "full", "on", ">s3cret", "~sluice:*", "&sluice:*", "+@all",
		"--user", "mute", "on", ">s3cret", "~sluice:*", "resetchannels", "+@all").Addr
	sentinel := redistest.StartSentinel(t)
	node := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", proctest.Port(t), "--requirepass", "s3cret").Addr
	secure, certFile := startTLS(t)
	for setting, want := range map[string]string{
		"redis://:s3cret@" + locked: "",
		"{url: 'rediss://:s3cret@" + secure + "', ca_file: " + certFile + "}": "",
		"rediss://:s3cret@" + secure:                                          "ca_file",
		"redis://:s3cret-not@" + locked:                                       "password",
		"redis://full:s3cret@" + locked:                                       "",
		"redis://mute:s3cret@" + locked:                                       "channels",
		"redis://" + locked:                                                   "password",
		"redis://:s3cret@" + locked + "/99":                                   "database",
		"redis://:s3cret@" + node:                                             "redis+cluster://",
		"redis+cluster://:s3cret-not@" + node:                                 "password",
		"redis+cluster://:s3cret@" + locked:                                   "redis://",
		"redis://" + sentinel.Watcher.Addr:                                    "redis+sentinel://",
		"redis+sentinel://" + sentinel.Master.Addr + "/main":                  "scheme",
		sentinel.URL() + "-not":                                               "name",
		sentinel.URL():                                                        "",
	} {
		wantOpening(t, setting, want)
	}

	replica := settingsOf(t, sentinel.Replica.URL())
	link, openErr := redislink.Open(replica, slog.New(slog.DiscardHandler))
	link.Close()
	if _, err := redislink.Probe(t.Context(), replica); openErr != nil || err == nil || !strings.Contains(err.Error(), "read-only replica") {
		t.Errorf("a replica opens with %v, and is probed with %v", openErr, err)
	}

	sentinel.Master.Do("CONFIG", "SET", "requirepass", "s3cret")
	sentinel.Watcher.Do("SENTINEL", "SET", "main", "auth-pass", "s3cret")
	sentinel.Watcher.Do("ACL", "SETUSER", "default", ">s3cret-too")
	withPasswords := func(masters, sentinels string) string {
		return "{url: '" + sentinel.URL() + "', password: " + masters + ", sentinel_password: " + sentinels + "}"
	}
	wantOpening(t, withPasswords("s3cret", "s3cret-too"), "")
	wantOpening(t, withPasswords("s3cret", "s3cret-not"), "sentinel_password")
	wantOpening(t, withPasswords("s3cret-not", "s3cret-too"), "the user and the password")
	wantOpening(t, sentinel.URL(), "sentinel_password")
}

func settingsOf(t *testing.T, setting string) *config.Redis {
	cfg, err := config.Load(write(t, []byte("models: {m: {backends: ['http://127.0.0.1:1']}}\nredis: "+setting)), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Redis
}

// wantOpening wants a refusal that has some text, or with none a Redis that works.
func wantOpening(t *testing.T, setting, want string) {
	t.Helper()
	settings := settingsOf(t, setting)
	link, err := redislink.Open(settings, slog.New(slog.DiscardHandler))
	link.Close()
	if want == "" {
		if _, err = redislink.Probe(t.Context(), settings); err != nil {
			t.Errorf("%s: %v", setting, err)
		}
	} else if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("%s: got %v, want a refusal that names %s and no secret", setting, err, want)
	}
}
