package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

// ports are the gateway's two listeners, and the goroutines that serve them.
type ports struct {
	application, admin net.Listener
	adminServer        *http.Server
	log                *slog.Logger

	serving sync.WaitGroup
	closing atomic.Bool // once it is set, a port that stops has not failed
	failed  chan error
}

func openPorts(cfg *config.Config, log *slog.Logger) (*ports, error) {
	application, err := listen(cfg.Listen, "--listen")
	if err != nil {
		return nil, err
	}
	admin, err := listen(cfg.Admin.Listen, "--admin-listen")
	if err != nil {
		application.Close()
		return nil, err
	}
	return &ports{application: application, admin: admin, log: log, failed: make(chan error, 2)}, nil
}

func listen(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s or in the configuration", err, flag)
	}
	return listener, nil
}

func localURL(listener net.Listener, certificate *tls.Certificate) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if certificate != nil {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// serveAdmin takes the certificate from the current configuration at each handshake, so that a reload can renew it.
func (p *ports) serveAdmin(handler http.Handler, current func() *config.Config) {
	p.adminServer = &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
	}
	listener := p.admin
	if current().Admin.TLS != nil {
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current().Admin.TLS, nil },
		})
	}
	p.serve("admin", listener, p.adminServer.Serve)
}

// serve runs a port until its listener is closed.
func (p *ports) serve(name string, listener net.Listener, serve func(net.Listener) error) {
	p.serving.Go(func() {
		var err error
		supervise.Run(context.Background(), p.log, name+" port", func() { err = serve(listener) })
		if err != nil && !p.closing.Load() {
			p.failed <- fmt.Errorf("the %s port failed: %w", name, err)
		}
	})
}
