// Package rabbit runs real RabbitMQ for tests, on loopback ports and with an
// epmd of its own. It needs Linux and the build tag external.
//
// Version 3.10 is Debian's rabbitmq-server. Version 4.2 is conda-forge's, in the
// prefix that WARREN_TEST_RABBITMQ4 names. `.ci/run install` installs both.
package rabbit
