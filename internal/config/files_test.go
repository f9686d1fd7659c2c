package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"testing"
)

// writeCertificate writes a self-signed NAME.crt and NAME.key.
func writeCertificate(t *testing.T, dir, name string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{name}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir, name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	writeFile(t, dir, name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestNamedFiles(t *testing.T) {
	dir := t.TempDir()
	writeCertificate(t, dir, "a")
	writeCertificate(t, dir, "b")
	writeFile(t, dir, "prices.json", `{"gpt-4o": {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}}`)
	c, err := Load(writeFile(t, dir, "f.yaml", `
tls: {cert: a.crt, key: a.key}
admin: {tls: {cert: b.crt, key: b.key}}
price_file: prices.json
models:
  m: {backends: {url: https://a, ca_file: a.crt}, price: gpt-4o}
  n: {backends: https://a, price: deepseek-v3}
`), Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "certificate", c.TLS.Leaf.DNSNames, []string{"a"})
	assertEqual(t, "admin certificate", c.Admin.TLS.Leaf.DNSNames, []string{"b"})
	assertEqual(t, "price from the file", c.Models[0].Price.Rates.Input.String(), "1")
	assertEqual(t, "built-in price", c.Models[1].Price.Rates.Input.String(), "0.27")

	roots := x509.NewCertPool()
	roots.AddCert(c.TLS.Leaf)
	for _, m := range c.Models {
		if !roots.Equal(m.Backends[0].RootCAs) {
			t.Errorf("%s does not trust exactly ca_file", m.Name)
		}
	}
	var files []string
	for _, name := range []string{"f.yaml", "prices.json", "a.crt", "a.key", "b.crt", "b.key"} {
		files = append(files, filepath.Join(dir, name))
	}
	assertEqual(t, "files", c.Files, files)
}

func TestMistakesInNamedFiles(t *testing.T) {
	dir := t.TempDir()
	writeCertificate(t, dir, "a")
	writeCertificate(t, dir, "b")
	for _, tt := range []struct{ text, want string }{
		{"tls: {cert: a.crt}" + oneModel, "tls has no key"},
		{"tls: {cert: c.crt, key: a.key}" + oneModel, `tls.cert names "c.crt", which cannot be read`},
		{"tls: {cert: a.crt, key: b.key}" + oneModel, "tls cannot be used (private key does not match public key)"},
		{"tls: {cert: a.crt, key: '-----BEGIN PRIVATE KEY-----'}" + oneModel, "tls.key holds a file's contents"},
		{"models: {m: {backends: {url: https://a, ca_file: a.key}}}", "models.m.backends.ca_file holds no certificate"},
		{"price_file: a.crt\nmodels: {m: {backends: a:1, price: mine}}", "price_file cannot be used"},
	} {
		path := writeFile(t, dir, "f.yaml", tt.text)
		_, err := Load(path, Overrides{})
		assertLines(t, fmt.Sprint(err), path+":1: "+tt.want)
	}
}
