//go:build unix

package pgtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// nobody is the customary id of the user and the group with no privileges.
const nobody = 65534

func (s *Server) initialise() (err error) {
	if os.Geteuid() == 0 {
		s.owner = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	// A test's own directory is inside one that only its user can enter.
	if s.dir, err = os.MkdirTemp("", "sluice-postgres-"); err != nil {
		return err
	}
	err = s.hand(s.dir)
	args := []string{"-D", "data", "-U", user, "-E", "UTF8", "--no-locale", "--no-sync", "--auth", "trust"}
	if s.options.Password != "" {
		args = append(args, "--auth", "scram-sha-256", "--pwfile", "password")
		err = errors.Join(err, s.write("password", []byte(s.options.Password)))
	}
	if s.options.TLS {
		err = errors.Join(err, s.writeCertificate())
	}
	if err != nil {
		return err
	}
	if log, err := s.command("initdb", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, log)
	}
	return nil
}

// hand gives a file to the user that the server runs as.
func (s *Server) hand(path string) error {
	if s.owner == nil {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

func (s *Server) write(name string, content []byte) error {
	path := filepath.Join(s.dir, name)
	return errors.Join(os.WriteFile(path, content, 0o600), s.hand(path))
}

func (s *Server) writeCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"localhost"}}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	secret, secretErr := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(certificateErr, secretErr, s.write("server.pem", append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...)))
}
