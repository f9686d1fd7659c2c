package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/internal/child"
)

// nginxConfig is nginx at its cheapest for this job: it keeps connections, holds
// bodies in memory, logs no request, and touches nothing outside its prefix.
const nginxConfig = `daemon off;
worker_processes 1;
worker_rlimit_nofile 16000;
pid nginx.pid;
error_log stderr warn;
events { worker_connections 16000; }
http {
    access_log off;
    client_body_temp_path nginx-temp;
    proxy_temp_path nginx-temp;
    fastcgi_temp_path nginx-temp;
    scgi_temp_path nginx-temp;
    uwsgi_temp_path nginx-temp;
    client_body_buffer_size 128k;
    keepalive_requests 1000000000;
    upstream replicas {
        server %s;
        keepalive 256;
        keepalive_requests 1000000000;
    }
    server {
        listen %s;
        location / {
            proxy_pass http://replicas;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffering off;
        }
    }
}
`

func startNginx(ctx context.Context, program string, at proxySetup) (*proxy, error) {
	addresses, release, err := child.ReserveAddresses(1)
	if err != nil {
		return nil, err
	}
	defer release()
	p := &proxy{name: "nginx", address: addresses[0]}

	file := filepath.Join(at.dir, "nginx.conf")
	config := fmt.Appendf(nil, nginxConfig, strings.Join(at.backends, ";\n        server "), p.address)
	if err := os.WriteFile(file, config, 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "-p", at.dir, "-c", file, "-e", "stderr")
	if err := p.start(ctx, cmd, at, "http://"+p.address+"/health"); err != nil {
		return nil, err
	}
	return p, nil
}
