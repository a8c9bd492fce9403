package config

import (
	"fmt"
	"strings"
)

// Describe returns the settings in effect, one to a line, with secrets hidden.
func (c *Config) Describe() string {
	var out strings.Builder
	for _, s := range newTable(c) {
		value := strings.Join(s.field.show(), ", ")
		switch {
		case c.isMoot(s.key):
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
	c.describeShovels(&out)
	return out.String()
}

// isMoot reports whether a setting has no effect, or shows in another's value.
func (c *Config) isMoot(key string) bool {
	switch {
	case strings.HasSuffix(key, ".relative"), strings.HasSuffix(key, ".ip"), strings.HasSuffix(key, ".port"), key == discoveryKey, key == classicNodesKey:
		return true
	case strings.HasPrefix(key, "ssl_options."):
		return len(c.ListenAMQPS) == 0
	case strings.HasPrefix(key, "management.ssl."):
		return len(c.ListenHTTPS) == 0
	}
	return false
}
