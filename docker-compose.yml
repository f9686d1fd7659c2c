# Two gateways behind nginx, with Redis, PostgreSQL, simulated engines, Prometheus and Grafana.
# See docs/guides/install.md.
#
#   docker compose up --build --wait
#   docker compose --profile gpu up --build --wait    # also real vLLM, as the model "real"
#
# The default secrets are for a trial on this machine. Set your own in .env.
name: sluice

x-sluice: &sluice
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-gateway: &gateway
  <<: *sluice
  command: [serve, --config, /etc/sluice/sluice.yaml, --data-dir, /var/lib/sluice]
  # Longer than the lame duck, the drain and the last flush together.
  stop_grace_period: 150s
  depends_on:
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}

x-gateway-environment: &gateway-environment
  APP_KEY: ${APP_KEY:-sk-trial}
  SLUICE_TOKEN: ${SLUICE_TOKEN:-trial-admin}
  REDIS_URL: ${REDIS_URL:-redis://redis:6379}
  LEDGER_URL: ${LEDGER_URL:-postgres://sluice:${POSTGRES_PASSWORD:-trial}@postgres/sluice?sslmode=disable}
  DNS_SERVER: ${DNS_SERVER:-127.0.0.11} # Docker's own
  ENGINE_PORT: ${ENGINE_PORT:-8000}
  LAME_DUCK: ${LAME_DUCK:-5s}
  METRICS_TOKEN: ${METRICS_TOKEN:-trial-metrics}
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}

services:
  balancer:
    image: nginxinc/nginx-unprivileged:1.28-alpine
    restart: unless-stopped
    environment:
      BALANCER_LISTEN: ${BALANCER_LISTEN:-8080}
      # With resolve, nginx follows a container that is made again at another address.
      GATEWAY_1: ${GATEWAY_1_LISTEN:-gateway-1:4100 resolve}
      GATEWAY_2: ${GATEWAY_2_LISTEN:-gateway-2:4100 resolve}
    volumes: ["./deploy/compose/nginx.conf.template:/etc/nginx/templates/default.conf.template:ro"]
    ports: ["127.0.0.1:4100:8080"]
    depends_on:
      gateway-1: {condition: service_healthy}
      gateway-2: {condition: service_healthy}

  gateway-1:
    <<: *gateway
    environment:
      <<: *gateway-environment
      NAME: gateway-1
      LISTEN: ${GATEWAY_1_LISTEN:-0.0.0.0:4100}
      ADMIN_LISTEN: ${GATEWAY_1_ADMIN_LISTEN:-0.0.0.0:4101}
    volumes: ["./deploy/compose:/etc/sluice:ro", "gateway-1:/var/lib/sluice"]
    ports: ["127.0.0.1:4101:4101"]

  gateway-2:
    <<: *gateway
    environment:
      <<: *gateway-environment
      NAME: gateway-2
      LISTEN: ${GATEWAY_2_LISTEN:-0.0.0.0:4100}
      ADMIN_LISTEN: ${GATEWAY_2_ADMIN_LISTEN:-0.0.0.0:4101}
    volumes: ["./deploy/compose:/etc/sluice:ro", "gateway-2:/var/lib/sluice"]
    ports: ["127.0.0.1:4102:4101"]

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, ""] # what it holds is rebuilt from the ledger
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: 30}

  postgres:
    image: postgres:15-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-trial}
    volumes: ["postgres:/var/lib/postgresql/data"]
    # Over TCP, since the server that first sets the database up listens only on a socket.
    healthcheck: {test: [CMD, pg_isready, --host, 127.0.0.1, --username, sluice], interval: 2s, retries: 30}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    configs: [{source: metrics-token, target: /run/metrics-token}]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-trial}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sluice.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes: ["./deploy/grafana/provisioning:/etc/grafana/provisioning:ro", "./deploy/grafana/dashboards:/etc/grafana/dashboards:ro"]
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

  # Simulated: no model runs. The gateways discover however many there are.
  engine:
    <<: *sluice
    entrypoint: [sluice-load]
    command: [engine, --listen, "${ENGINE_HOST:-0.0.0.0}:${ENGINE_PORT:-8000}"]
    healthcheck: {disable: true}
    deploy: {replicas: 2}

  vllm:
    profiles: [gpu]
    image: vllm/vllm-openai:${VLLM_VERSION:-latest}
    restart: unless-stopped
    command: [--model, "${VLLM_MODEL:-Qwen/Qwen2.5-0.5B-Instruct}", --served-model-name, real, --enable-prompt-tokens-details]
    environment:
      HF_TOKEN: ${HF_TOKEN:-}
    volumes: ["models:/root/.cache/huggingface"]
    shm_size: 8gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

configs:
  metrics-token:
    content: ${METRICS_TOKEN:-trial-metrics}

volumes:
  gateway-1:
  gateway-2:
  postgres:
  prometheus:
  models:
