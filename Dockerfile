FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w ${VERSION:+-X main.version=$VERSION}" -o /warren ./cmd/warren

FROM alpine:3.22
RUN addgroup -S -g 10001 warren \
    && adduser -S -D -H -u 10001 -G warren -h /var/lib/warren warren \
    && install -d -o warren -g warren -m 750 /var/lib/warren /var/lib/rabbitmq /var/lib/rabbitmq/mnesia \
    && for name in rabbitmq-server rabbitmqctl rabbitmq-diagnostics rabbitmq-queues rabbitmq-plugins rabbitmq-upgrade; do \
        ln -s warren "/usr/local/bin/$name"; \
    done
COPY --from=build /warren /usr/local/bin/warren
COPY packaging/image/docker-entrypoint.sh /usr/local/bin/
USER 10001:10001
WORKDIR /var/lib/warren
VOLUME /var/lib/warren
# These are defaults: a file, a variable or a flag overrides them.
ENV WARREN_FALLBACK_CONFIG=/etc/warren:/etc/rabbitmq \
    WARREN_FALLBACK_DATA_DIR=/var/lib/warren \
    WARREN_FALLBACK_AMQP_LISTEN=5672 \
    WARREN_FALLBACK_HTTP_LISTEN=15672 \
    WARREN_FALLBACK_PROMETHEUS_TCP_LISTENER=15692 \
    WARREN_RABBITMQ_HOME=/var/lib/rabbitmq
EXPOSE 5552 5672 15672 15692 25672
# The probe needs no login, and an alarm is no reason to restart a broker.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["warren", "serve", "--probe"]
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["serve"]
