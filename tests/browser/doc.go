// Package browser drives the web interface in a headless Chromium, which must
// be installed. Its tests have the build tag external.
package browser
