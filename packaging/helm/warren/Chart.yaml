apiVersion: v2
name: warren
description: A cluster of Warren, the message broker that replaces RabbitMQ
version: 0.1.0
