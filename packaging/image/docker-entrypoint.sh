#!/bin/sh
# The arguments are warren's, unless they name a program, as they do for RabbitMQ's image.
case "${1:-}" in
rabbitmq* | warren | sh | /*) exec "$@" ;;
*) exec warren "$@" ;;
esac
