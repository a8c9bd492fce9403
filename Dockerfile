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
    && install -d -o warren -g warren -m 750 /var/lib/warren
COPY --from=build /warren /usr/local/bin/warren
USER 10001:10001
WORKDIR /var/lib/warren
VOLUME /var/lib/warren
ENV WARREN_DATA_DIR=/var/lib/warren WARREN_AMQP_LISTEN=5672 WARREN_HTTP_LISTEN=15672
EXPOSE 5672 15672 25672
# The UI's page needs no login, and an alarm is no reason to restart a broker.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD wget -q -O /dev/null "http://127.0.0.1:${WARREN_HTTP_LISTEN##*:}/" || exit 1
ENTRYPOINT ["warren"]
CMD ["serve"]
