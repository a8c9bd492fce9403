// Package platform tests what operators need around a node: the image, the chart, RabbitMQ's commands, maintenance, audit and the metrics port.
package platform
