# Serves this host's topology at https://127.0.0.1:8640, with the Dockerfile's health check.
# The ledger, its token and its self-signed certificate are made in the volume on the first start.
services:
  numaledger:
    build: .
    command: [serve, --sysfs, /host/sys]
    hostname: numaledger # The certificate names the host, so a random name would replace it.
    environment: # Each is passed on only if it is set in the shell or in .env.
      - NUMALEDGER_NODE
      - NUMALEDGER_RESERVED
      - NUMALEDGER_TOKEN
      - NUMALEDGER_PLAIN_HTTP
    ports:
      - 127.0.0.1:8640:8640
    volumes:
      - /sys:/host/sys:ro
      - ledger:/var/lib/numaledger
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    init: true
    restart: unless-stopped

volumes:
  ledger:
