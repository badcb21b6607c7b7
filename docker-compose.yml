# Two sample nodes, PostgreSQL, and a collector that keeps their history there: docs/fleet.md.
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" >> .env && docker compose up --detach
# `docker compose up --detach host` serves this host's real topology instead, and needs no password.
x-numaledger: &numaledger
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  init: true
  restart: unless-stopped

services:
  node-a:
    <<: *numaledger
    command: [demo, --node=node-a, --db=node.db, --tls-name=node-a]
    hostname: node-a # The certificate names the host, so a random name would replace it.
    ports: [127.0.0.1:8641:8640]
    volumes: [node-a:/var/lib/numaledger]
    healthcheck: &soon {interval: 5s}

  node-b:
    <<: *numaledger
    command: [demo, --node=node-b, --db=node.db, --tls-name=node-b]
    hostname: node-b
    ports: [127.0.0.1:8642:8640]
    volumes: [node-b:/var/lib/numaledger]
    healthcheck: *soon

  # Gives the collector each node's certificate and an auditor's token, and nothing else of theirs.
  enrol:
    <<: *numaledger
    entrypoint: [sh, -ec]
    command:
      - |
        umask 077
        for node in node-a node-b; do
          numaledger token revoke fleet --db /nodes/$$node/node.db >/dev/null 2>&1 || true
          numaledger token create fleet --role auditor --db /nodes/$$node/node.db >$$node.token
          cp /nodes/$$node/node.db.crt $$node.crt
        done
    volumes: [node-a:/nodes/node-a, node-b:/nodes/node-b, credentials:/var/lib/numaledger]
    depends_on:
      node-a: {condition: service_healthy}
      node-b: {condition: service_healthy}
    healthcheck: {disable: true}
    restart: "no"

  postgres:
    image: postgres:17
    environment: # With no password, this image says so and does not start.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
      POSTGRES_USER: numaledger
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=numaledger]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  collector:
    <<: *numaledger
    command:
      - fleet
      - collect
      - --server=node-a=https://node-a:8640
      - --server=node-b=https://node-b:8640
      - --credentials=.
      - --metrics=0.0.0.0:8640
    environment:
      NUMALEDGER_DATABASE: postgresql://numaledger@postgres/numaledger
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    tmpfs: ["/tmp:size=600m"]
    ports: [127.0.0.1:8643:8640]
    volumes: [credentials:/var/lib/numaledger:ro]
    depends_on:
      enrol: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, numaledger, fleet, logs]

  # The ledger, its token and its self-signed certificate are made in the volume on the first start.
  host:
    <<: *numaledger
    profiles: [host]
    command: [serve, --sysfs, /host/sys]
    hostname: numaledger
    environment: # Each is passed on only if it is set in the shell or in .env.
      - NUMALEDGER_NODE
      - NUMALEDGER_RESERVED
      - NUMALEDGER_TOKEN
      - NUMALEDGER_PLAIN_HTTP
    ports: [127.0.0.1:8640:8640]
    volumes: [/sys:/host/sys:ro, ledger:/var/lib/numaledger]

volumes:
  credentials:
  ledger:
  node-a:
  node-b:
  postgres:
