package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/console"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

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

func (s *Server) serveAdmin(port net.Listener, cfg *config.Config) {
	api := admin.New(s, s.store.Reader())
	api.MountMetrics(s.observer.ServeMetrics)
	console.Mount(api, s.Config)
	s.admin = &http.Server{
		Handler:           admin.Guard(api, time.Minute, s.log),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	if cfg.Admin.TLS != nil {
		port = tls.NewListener(port, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.Config().Admin.TLS, nil },
		})
	}
	s.serve("admin", func() error { return s.admin.Serve(port) })
}

func (s *Server) serve(name string, serve func() error) {
	s.workers.Go(func() {
		var err error
		supervise.Run(context.Background(), s.log, name+" port", func() { err = serve() }) // until the port is closed
		if err != nil && !s.draining.Load() {
			s.failed <- fmt.Errorf("the %s port failed: %w", name, err)
		}
	})
}

// Failed gives an error if a port stops serving by itself.
func (s *Server) Failed() <-chan error { return s.failed }
