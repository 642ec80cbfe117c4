# Two name servers, a 3-node group and the console, on one machine, with TLS and access control. From the
# repository's root:
#   docker build -f deploy/Dockerfile -t ordomq:0.1.0 .
#   docker compose -f deploy/compose.yaml up --wait
name: ordomq

x-server: &server
  image: ordomq:0.1.0
  # The image is in no registry.
  pull_policy: never
  # It takes less memory than ordo would as process 1.
  init: true
  restart: unless-stopped
  # A broker takes up to 20 s.
  stop_grace_period: 70s
  ulimits: { nofile: 65536 }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }
  volumes: ["secrets:/etc/ordomq/secrets:ro"]
  depends_on:
    secure: { condition: service_completed_successfully }

x-secured: &secured
  ORDO_ACL_ENABLE: "true"
  ORDO_TLS_SERVER_MODE: enforcing
  ORDO_SECRETS_DIR: /etc/ordomq/secrets
  # For the health check.
  NODE_EXTRA_CA_CERTS: /etc/ordomq/secrets/ca.pem

x-namesrv: &namesrv
  <<: *server
  command: [namesrv]
  environment:
    <<: *secured
    ORDO_BIND_ADDRESS: 0.0.0.0
    ORDO_LISTEN_PORT: "9876"
    ORDO_HTTP_PORT: "4161"
  healthcheck:
    test: [CMD, node, -e, "fetch('https://127.0.0.1:4161/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
    interval: 5s
    start_period: 1m

# No broker waits for another to be healthy: the group forms only once all have started.
x-broker: &broker
  <<: *server
  command: [broker]
  healthcheck:
    test: [CMD, node, -e, "fetch('https://127.0.0.1:10912/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
    interval: 5s
    start_period: 10m

x-group: &group
  <<: *secured
  ORDO_BROKER_NAME: broker-a
  ORDO_NAMESRV_ADDR: namesrv-0:9876;namesrv-1:9876
  ORDO_ENABLE_DLEGER_COMMIT_LOG: "true"
  ORDO_DLEGER_PEERS: n0-broker-0:40911;n1-broker-1:40911;n2-broker-2:40911
  ORDO_BIND_ADDRESS: 0.0.0.0
  ORDO_LISTEN_PORT: "10911"
  ORDO_HTTP_PORT: "10912"
  ORDO_STORE_PATH_ROOT_DIR: /var/lib/ordomq/store

services:
  # It makes the secrets once, and renews the certificate when that is due.
  secure:
    <<: *server
    command: [secure, --dir, /etc/ordomq, --host, "namesrv-0,namesrv-1,broker-0,broker-1,broker-2"]
    restart: "no"
    volumes: ["secrets:/etc/ordomq/secrets", "operator-secrets:/etc/ordomq/operator-secrets"]
    depends_on: {}

  namesrv-0: *namesrv
  namesrv-1: *namesrv

  broker-0:
    <<: *broker
    environment: { <<: *group, ORDO_DLEGER_SELF_ID: n0, ORDO_BROKER_IP1: broker-0 }
    volumes: ["broker-0:/var/lib/ordomq", "secrets:/etc/ordomq/secrets:ro"]

  broker-1:
    <<: *broker
    environment: { <<: *group, ORDO_DLEGER_SELF_ID: n1, ORDO_BROKER_IP1: broker-1 }
    volumes: ["broker-1:/var/lib/ordomq", "secrets:/etc/ordomq/secrets:ro"]

  broker-2:
    <<: *broker
    environment: { <<: *group, ORDO_DLEGER_SELF_ID: n2, ORDO_BROKER_IP1: broker-2 }
    volumes: ["broker-2:/var/lib/ordomq", "secrets:/etc/ordomq/secrets:ro"]

  console:
    <<: *server
    command: [console, -n, "namesrv-0:9876;namesrv-1:9876", --host, 0.0.0.0, --port, "8080", --allow-remote]
    environment: { ORDO_TLS_CA: /etc/ordomq/secrets/ca.pem }
    # It serves plain HTTP, so its users' keys must not leave the machine.
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      namesrv-0: { condition: service_healthy }
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8080/healthz').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 5s
      start_period: 1m

volumes:
  secrets:
  operator-secrets:
  broker-0:
  broker-1:
  broker-2:
