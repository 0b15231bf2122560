# Temporal, its UI and PostgreSQL, for a Habitat that runs as several processes. docs/deploying.md has the steps.
# Temporal asks nobody for a password here, so the ports are on loopback unless LISTEN_ON names a private address.
name: umwelten

x-password: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, such as in temporal/.env}

x-once: &once
  image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
  entrypoint: [sh, -euc]
  restart: on-failure

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: umwelten # which is also the database that holds the stores
      POSTGRES_PASSWORD: *password
    ports: ["${LISTEN_ON:-127.0.0.1}:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets a new volume up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, umwelten]
      interval: 2s
      retries: 60

  # Creates Temporal's two databases, or brings them up to TEMPORAL_VERSION.
  schema:
    <<: *once
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PASSWORD: *password
    command:
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u umwelten --db $${pair%:*}"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$${pair#*:}/versioned"
        done

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.0}
    restart: unless-stopped
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      BIND_ON_IP: 0.0.0.0
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: umwelten
      POSTGRES_PWD: *password
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic-config.yaml
    ports: ["${LISTEN_ON:-127.0.0.1}:7233:7233"]
    volumes: ["./dynamic-config.yaml:/etc/temporal/dynamic-config.yaml:ro"]

  # Fails, and so is started again, until Temporal answers.
  namespace:
    <<: *once
    depends_on: [temporal]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    command:
      - |
        temporal operator namespace describe --namespace default ||
          temporal operator namespace create --namespace default --retention 720h

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on: [temporal]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["${LISTEN_ON:-127.0.0.1}:8233:8080"]

volumes:
  postgres:
