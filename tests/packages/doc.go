// Package packages installs Warren as its users do, outside the checkout, and
// checks that it serves clients and the UI.
//
// The tests need the build tag external. That of the Debian package also needs
// root and systemd-analyze, and a machine on which Warren is not installed: it
// installs the package, and then removes it with its user and its data.
package packages
