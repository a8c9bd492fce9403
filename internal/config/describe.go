package config

import (
	"fmt"
	"slices"
	"strings"
)

// Describe returns the settings in effect, one to a line, with secrets hidden. It leaves out the static shovels.
func (c *Config) Describe() string {
	var out strings.Builder
	for _, s := range newTable(c) {
		value := strings.Join(s.field.show(), ", ")
		switch {
		case c.isMoot(s.key), s.field.shape == single && len(s.field.show()) == 0:
			continue
		case s.secret:
			value = "(hidden)"
		case value == "" && s.field.shape != single, value == levelNone.String():
			value = "none"
		case value == "":
			value = `""`
		}
		fmt.Fprintf(&out, "%s = %s\n", s.key, value)
	}
	return out.String()
}

// isMoot reports whether a setting has no effect, or shows in another's value.
func (c *Config) isMoot(key string) bool {
	switch {
	case strings.HasPrefix(key, "auth_"), strings.HasPrefix(key, "management.oauth_"):
		return c.Auth.isMoot(key)
	case strings.HasSuffix(key, ".relative"), strings.HasSuffix(key, ".ip"), strings.HasSuffix(key, ".port"):
		return true
	case slices.Contains([]string{discoveryKey, classicNodesKey, discoveryNameKey, ordinalKey, interfaceKey, pauseKeyPrefix + "recover", "ranch_connection_max"}, key):
		return true
	case strings.HasPrefix(key, "ssl_options."):
		return len(c.Listen.AMQPS) == 0
	case strings.HasPrefix(key, "management.ssl."):
		return len(c.Listen.HTTPS) == 0
	}
	return false
}
