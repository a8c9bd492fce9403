// Package conformance tests what a client sees of a broker. The same suite
// passes on Warren and on RabbitMQ 4.2, but for the table in differences_test.go.
//
// By default it starts its own Warren. To test a running broker, set
//
//	WARREN_TEST_URL=amqp://guest:guest@127.0.0.1:5672/
//	WARREN_TEST_HTTP_URL=http://guest:guest@127.0.0.1:15672
//
// Connections take turns over a comma-separated list of AMQP URLs. The user must
// be an administrator. RabbitMQ needs its management and consistent-hash
// plugins. Without an HTTP URL, the tests that need one are skipped.
package conformance
