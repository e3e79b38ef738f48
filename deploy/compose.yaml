# A server on PostgreSQL and S3, with one trainer. Put POSTGRES_PASSWORD, S3_SECRET and PUBLIC_ADDRESS in .env.
name: vendsight

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: vendsight
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?letters and digits, since it goes into a URL}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, vendsight], interval: 2s, retries: 30}
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs
    command: server -dir=/data -s3 -s3.config=/etc/s3.json -master.telemetry=false
    configs: [{source: s3, target: /etc/s3.json}]
    volumes: [s3:/data]
    restart: unless-stopped

  bucket:
    image: curlimages/curl
    command: >-
      --retry 60 --retry-delay 1 --retry-connrefused --aws-sigv4 aws:amz:us-east-1:s3 --user vendsight:${S3_SECRET}
      --header x-amz-content-sha256:UNSIGNED-PAYLOAD -X PUT http://s3:8333/vendsight
    depends_on: [s3]

  server:
    build: {context: .., dockerfile: deploy/server.Dockerfile}
    environment:
      VENDSIGHT_SERVER_DATABASE: postgresql://vendsight:${POSTGRES_PASSWORD}@postgres/vendsight
      VENDSIGHT_SERVER_BLOBS: s3://vendsight?endpoint=http://s3:8333
      VENDSIGHT_SERVER_ADVERTISE: ${PUBLIC_ADDRESS:?HOST:7443, as cabinets reach this machine}
      VENDSIGHT_SERVER_TRAINER_HOME: /trainer
      VENDSIGHT_SERVER_CONSOLE__LISTEN: 0.0.0.0:7480
      VENDSIGHT_SERVER_CONSOLE__BEHIND_PROXY: "true" # published on loopback only; put your TLS proxy before it
      AWS_ACCESS_KEY_ID: vendsight
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
    ports: ["7443:7443", "127.0.0.1:7480:7480"]
    volumes: [home:/data, trainer:/trainer]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    restart: unless-stopped

  trainer:
    build: {context: .., dockerfile: deploy/trainer.Dockerfile}
    network_mode: service:server # the trainer.json that the server writes dials loopback
    shm_size: 2gb
    volumes: [trainer:/data] # never the server's folder, which holds the operator's credentials
    restart: unless-stopped

configs:
  s3:
    content: >-
      {"identities": [{"name": "vendsight", "actions": ["Admin"],
      "credentials": [{"accessKey": "vendsight", "secretKey": "${S3_SECRET}"}]}]}

volumes: {postgres: {}, s3: {}, home: {}, trainer: {}}
