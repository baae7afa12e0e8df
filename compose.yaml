# One server, two workers and PostgreSQL. Keys come from .env; see docs/operations.md.

x-stepwell: &stepwell
  build: .
  init: true
  restart: unless-stopped
  # Longer than STEPWELL_DRAIN_SECONDS, so that a drain is never cut short.
  stop_grace_period: 35s
  env_file: .env
  environment:
    STEPWELL_DATABASE_URL: postgresql://stepwell@database/stepwell
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    STEPWELL_API_KEYS: ${STEPWELL_API_KEYS:?Set STEPWELL_API_KEYS in .env}
    STEPWELL_HOME: /data
    STEPWELL_WORKSPACE: /workspace
  volumes:
    - home:/data
    - workspace:/workspace
  depends_on:
    database:
      condition: service_healthy

services:
  server:
    <<: *stepwell
    command: [serve, --host, 0.0.0.0, --port, "2024", --no-worker]
    ports:
      - 127.0.0.1:2024:2024

  worker:
    <<: *stepwell
    command: [worker, --host, 0.0.0.0, --port, "2024"]
    deploy:
      replicas: 2

  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: stepwell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stepwell]
      interval: 2s
      retries: 30

volumes:
  database:
  home:
  workspace:
