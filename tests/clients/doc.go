// Package clients runs unmodified AMQP client libraries against the built
// broker, or against the one that WARREN_TEST_URL names.
//
// The tests need the build tag external, and fail if a client is missing. On
// Debian, `.ci/run install` installs them all.
//
// Each script in testdata reads the broker's address from AMQP_URL, starts the
// names it declares with NAME_PREFIX, and prints the name of each check it passes.
package clients
