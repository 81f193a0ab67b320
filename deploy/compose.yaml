# A gateway in front of two Triton replicas: docker compose -f deploy/compose.yaml up --build
# It is published on the host's loopback only. Give it TLS and tokens before you widen that.
name: chemscribe

x-image: &image
  image: chemscribe:0.1.0
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

x-replica: &replica
  <<: *image
  pull_policy: never
  command: [triton, --host, 0.0.0.0, --allow-insecure]
  environment:
    CHEMSCRIBE_THREADS: "2"
  networks: [engines]
  shm_size: 256m

services:
  gateway:
    <<: *image
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --host, 0.0.0.0, --allow-insecure]
    environment:
      CHEMSCRIBE_TRITON: triton-1:8001,triton-2:8001
      CHEMSCRIBE_METRICS_PORT: "9464"
      CHEMSCRIBE_MAX_TOKENS: "32768"
    networks: [default, engines]
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:9464:9464
  triton-1: *replica
  triton-2: *replica

networks:
  engines:
    internal: true
