# Three nodes. Set WARREN_PASSWORD, and WARREN_COOKIE to a long random text.
x-node: &node
  build: ../..
  stop_grace_period: 2m
  environment:
    WARREN_DEFAULT_USER: admin
    WARREN_DEFAULT_PASS: ${WARREN_PASSWORD:?}
    RABBITMQ_ERLANG_COOKIE: ${WARREN_COOKIE:?}
    WARREN_CLUSTER_LISTEN: "25672"
    WARREN_JOIN: warren-0:25672,warren-1:25672,warren-2:25672

services:
  warren-0:
    <<: *node
    hostname: warren-0
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["data-0:/var/lib/warren"]
  warren-1:
    <<: *node
    hostname: warren-1
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["data-1:/var/lib/warren"]
  warren-2:
    <<: *node
    hostname: warren-2
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["data-2:/var/lib/warren"]

volumes: {data-0: {}, data-1: {}, data-2: {}}
