# See docs/guides/server.md.
name: sayso

services:
  sayso:
    build: .
    # A policy chooses the names of its channels' secrets, so the whole file is passed.
    env_file:
      - path: .env
        required: false
    environment:
      SAYSO_URL: postgresql://sayso@postgres/sayso
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      SAYSO_KEY: ${SAYSO_KEY:-}
      SAYSO_OLD_KEY: ${SAYSO_OLD_KEY:-}
      SAYSO_PUBLIC_URL: ${SAYSO_PUBLIC_URL:-http://127.0.0.1:8420}
      SAYSO_PROXY: ${SAYSO_PROXY:-}
      SAYSO_ALLOW_ENV: ${SAYSO_ALLOW_ENV:-}
    ports:
      - 127.0.0.1:8420:8420
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sayso]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
