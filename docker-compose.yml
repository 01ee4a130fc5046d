# The exporter, Prometheus, Grafana and the daily export, for a Linux host. See docs/reference/deploy.md.
#
#   echo "GRAFANA_PASSWORD=$(openssl rand -hex 16)" >> .env
#   docker compose up -d --build
#
# They share the host's network, where its LLM servers are, and each listens on loopback alone.
name: gputally

x-gputally: &gputally
  image: gputally:0.1.0
  build: {context: ., dockerfile: deploy/Dockerfile, target: exporter}
  pull_policy: build
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-grafana: &grafana
  image: grafana/grafana:13.2.3
  restart: unless-stopped
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

x-grafana-environment: &grafana-environment
  GF_ANALYTICS_REPORTING_ENABLED: "false"
  GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json

x-exporter-health: &exporter-health
  test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:10476/-/healthy', timeout=5)"]
  start_period: 2m
  interval: 15s

services:
  exporter:
    <<: *gputally
    command: [serve, --web.listen-address, "127.0.0.1:10476"]
    network_mode: host
    # Naming owners takes the host's processes and cgroups, and the right to read other users' ones.
    # Docker gives capabilities to uid 0 alone; it gets these two and no others.
    pid: host
    cgroup: host
    user: "0:65532"
    cap_add: [DAC_READ_SEARCH, SYS_PTRACE]
    security_opt: ["no-new-privileges:true", "apparmor=unconfined"]
    environment:
      GPUTALLY_OWNERS_PASSWD_FILE: /host/etc/passwd
    volumes:
      - state:/var/lib/gputally
      - ./deploy/compose/gputally.yml:/etc/gputally/config.yml:ro
      - /etc/passwd:/host/etc/passwd:ro
      - /var/lib/docker/containers:/var/lib/docker/containers:ro
      - proxy-logs:/var/log/proxy:ro
    # Remove `deploy` on a host with no NVIDIA card: AMD and Intel are read through /sys and /proc.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu, utility]}]
    healthcheck: *exporter-health
    stop_grace_period: 30s

  prometheus:
    image: prom/prometheus:v3.13.4
    restart: unless-stopped
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=400d
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - prometheus:/prometheus
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules:/etc/prometheus/rules:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      start_period: 5m
      interval: 15s

  grafana:
    <<: *grafana
    # With no password it would take `admin`. Compose's own check for a variable would stop the demo too.
    entrypoint:
      - sh
      - -c
      - ': "$${GF_SECURITY_ADMIN_PASSWORD:?choose a password for Grafana, and put it in .env as GRAFANA_PASSWORD}"; exec /run.sh'
    network_mode: host
    environment:
      <<: *grafana-environment
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      PROMETHEUS_URL: http://127.0.0.1:9090
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

  # Each run does only what is missing, so it runs hourly and makes up for a failed night.
  export:
    <<: *gputally
    entrypoint: [sh, -c]
    command: ["while :; do gputally export && touch /tmp/exported; sleep 3600; done"]
    network_mode: host
    environment:
      HF_TOKEN: ${HF_TOKEN:-}
    volumes:
      - state:/var/lib/gputally
      - ./deploy/compose/gputally.yml:/etc/gputally/config.yml:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, sh, -c, "find /tmp/exported -mmin -180 | grep -q ."]
      start_period: 30m
      interval: 1m

  # MODEL=/models/yours.gguf docker compose --profile llama up -d, then use http://127.0.0.1:8080/v1
  llama:
    profiles: [llama]
    image: ghcr.io/ggml-org/llama.cpp:${LLAMA_TAG:-server-cuda-b12407}
    restart: unless-stopped
    network_mode: host
    command: [--model, /models/model.gguf, --host, 127.0.0.1, --port, "7861", --metrics]
    volumes:
      - type: bind
        source: ${MODEL:-/models/model.gguf}
        target: /models/model.gguf
        read_only: true
        bind: {create_host_path: false}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:
      test: [CMD, curl, -fsS, -o, /dev/null, "http://127.0.0.1:7861/health"]
      start_period: 10m

  nginx:
    profiles: [llama]
    image: nginx:1.28.0-alpine
    restart: unless-stopped
    network_mode: host
    command: [nginx, -c, /etc/nginx/nginx.conf, -g, "daemon off;"]
    volumes:
      - ./deploy/compose/nginx.conf:/etc/nginx/nginx.conf:ro
      - proxy-logs:/var/log/proxy
    depends_on: [llama]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/proxy-health"]

  # docker compose --profile demo up --build demo-grafana: no GPU, and nothing shared with the services above.
  demo:
    <<: *gputally
    profiles: [demo]
    image: gputally-stack:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, target: stack}
    command: [demo, --web.listen-address, ":10476", --prometheus.listen-address, ":9090"]
    ports: ["127.0.0.1:10477:10476"]
    volumes:
      - demo:/var/lib/gputally
    healthcheck: *exporter-health

  demo-grafana:
    <<: *grafana
    profiles: [demo]
    environment:
      <<: *grafana-environment
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      PROMETHEUS_URL: http://demo:9090
    ports: ["127.0.0.1:3001:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [demo]

volumes:
  state:
  prometheus:
  grafana:
  proxy-logs:
  demo:
