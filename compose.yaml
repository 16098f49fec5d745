# Cutline on PostgreSQL. Put CUTLINE_ADMIN_KEY, POSTGRES_PASSWORD and any other setting in .env.
services:
  cutline:
    build: .
    env_file:
      - path: .env
        required: false
    environment:
      CUTLINE_HOST: 0.0.0.0
      CUTLINE_PORT: 8700
      CUTLINE_ADMIN_KEY: ${CUTLINE_ADMIN_KEY:?set it in .env, for example to the output of openssl rand -hex 32}
      CUTLINE_DATABASE_URL: postgresql://cutline@postgres/cutline
      # Outside the URL, a password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    ports:
      - 127.0.0.1:8700:8700
    depends_on:
      postgres:
        condition: service_healthy
    # Longer than CUTLINE_SHUTDOWN_TIMEOUT, so that open streams can finish.
    stop_grace_period: 70s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: cutline
      POSTGRES_DB: cutline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image sets up a new database, it listens on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cutline]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
