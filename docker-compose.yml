# The production deployment. `make .env` writes the secrets; docs/operating.md has the rest.
name: radloop

x-stores: &stores
  RADLOOP_DATABASE_URL: postgresql://radloop:${POSTGRES_PASSWORD:?run make .env}@postgres/radloop
  RADLOOP_BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis/0
  RADLOOP_S3_URL: http://s3:9000
  RADLOOP_S3_ACCESS_KEY: radloop
  RADLOOP_S3_SECRET_KEY: ${S3_SECRET_KEY:?run make .env}
  RADLOOP_ALIVE_FILE: /tmp/alive

x-radloop: &radloop
  build: .
  environment: *stores
  init: true
  restart: unless-stopped
  logging: {driver: local}  # which rotates, unlike the default
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    migrations: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    test: find /tmp/alive -mmin -1 | grep -q .
    interval: 20s
    start_period: 60s

x-worker: &worker
  <<: *radloop
  command: [python, -m, radloop_worker]
  volumes: ["weights:/home/radloop/.cache"]

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: radloop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username radloop
      interval: 5s
      retries: 20

  redis:
    image: redis:7.2
    user: redis
    restart: unless-stopped
    # Nothing is kept: the jobs table is the truth, and the scheduler sends lost messages again.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      retries: 20

  # A new volume belongs to root, and the store does not run as root.
  s3-volume:
    build: .
    user: root
    network_mode: none
    command: [chown, "10001:10001", /data]
    volumes: ["objects:/data"]

  s3:
    # Any MinIO-compatible image will do.
    image: ${S3_IMAGE:-pgsty/silo:RELEASE.2026-11-12T00-00-00Z}
    user: "10001:10001"
    restart: unless-stopped
    command: [server, /data]
    environment:
      HOME: /tmp
      MINIO_ROOT_USER: radloop
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY:?run make .env}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["objects:/data"]
    depends_on:
      s3-volume: {condition: service_completed_successfully}
    healthcheck:
      test: curl -fs http://127.0.0.1:9000/minio/health/ready || mc ready local
      interval: 5s
      retries: 20

  migrations:
    <<: *radloop
    command: [radloop, migrate]
    restart: "no"
    environment:
      <<: *stores
      RADLOOP_SECRET_KEY: ${RADLOOP_SECRET_KEY:?run make .env}
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck: {disable: true}

  api:
    <<: *radloop
    command: [python, -m, radloop_api]
    environment:
      <<: *stores
      RADLOOP_SECRET_KEY: ${RADLOOP_SECRET_KEY:?run make .env}
      RADLOOP_HOST: 0.0.0.0
      RADLOOP_PUBLIC_URL: ${RADLOOP_PUBLIC_URL:-}
    # Loopback by default: turn on TLS before opening it to the network.
    ports: ["${RADLOOP_LISTEN:-127.0.0.1:8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import httpx, os; s = 's' * bool(os.getenv('RADLOOP_TLS_CERTIFICATE'));
          httpx.get(f'http{s}://127.0.0.1:8000/health', verify=False, trust_env=False).raise_for_status()
      interval: 10s
      start_period: 30s

  scheduler:
    <<: *radloop
    command: [python, -m, radloop_scheduler]

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *stores
      RADLOOP_DEVICE: cuda
      RADLOOP_GPU_LOCK_DIR: /home/radloop/.cache
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  database:
  objects:
  weights:
