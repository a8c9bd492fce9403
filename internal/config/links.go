package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/message"
)

const (
	shovelPrefix = "shovel."
	maxShovels   = 1000
)

// pluginKeys are those of RabbitMQ's shovel plugin, though they look like keys of static shovels.
var pluginKeys = []string{predeclaredKey, "shovel.local.max_credit"}

// Links is the settings of shovels and federation.
type Links struct {
	// AllowedHosts has names or addresses, each perhaps with a port, and networks. If it is empty, all are allowed.
	AllowedHosts []string
	Static       []Shovel
}

// Shovel is a static shovel. Its definition has yet to be checked.
type Shovel struct {
	Name, VHost string
	Definition  message.Table
	lines       shovelLines
}

var nextURI = regexp.MustCompile(`\s*,\s*(amqps?://)`)

// shovelLines are the lines for one static shovel, by key. A later line has replaced an earlier one.
type shovelLines map[string][]shovelEntry

type shovelEntry struct {
	entry
	quoted bool
}

func linkSettings(c *Config) table {
	return table{{key: "link_allowed_hosts", field: list(&c.Links.AllowedHosts, allowedHost)}}
}

// allowedHost reads HOST, HOST:PORT or a network.
func allowedHost(value string) (string, error) {
	if name, err := host(value); err == nil {
		return name, nil
	}
	if prefix, err := network(value); err == nil {
		return prefix.String(), nil
	}
	if name, _, err := net.SplitHostPort(value); err == nil && name != "" {
		return address(value)
	}
	return "", errors.New("want HOST, HOST:PORT, or a network such as 10.0.0.0/24")
}

func isShovelKey(key string) bool {
	return strings.HasPrefix(key, shovelPrefix) && strings.Count(key, ".") > 1 && !slices.Contains(pluginKeys, key)
}

// splitShovelKey takes apart shovel.NAME.KEY.MEMBER. A dot in the name is written \.
func splitShovelKey(whole string) (name, key, member string) {
	parts := append(strings.SplitN(strings.ReplaceAll(whole, `\.`, "\x00"), ".", 4), "", "")
	dotted := func(part string) string { return strings.ReplaceAll(part, "\x00", ".") }
	if key = dotted(parts[2]); key != "internal_owner" {
		key = strings.ReplaceAll(key, "_", "-")
	}
	return dotted(parts[1]), key, dotted(parts[3])
}

func (l *loader) readShovel(line line) {
	name, key, member := splitShovelKey(line.key)
	isURI := strings.HasSuffix(key, "-uri")
	value, err := l.valueOf(line, isURI)
	switch {
	case err != nil:
		l.fail("%s: %s: %w", line.place, line.key, err)
		return
	case name == "" || key == "":
		l.fail("%s: want shovel.NAME.KEY, not %s", line.place, line.key)
		return
	case l.shovels[name] == nil && len(l.shovels) == maxShovels:
		l.fail("%s: there are more than %d shovels", line.place, maxShovels)
		return
	case l.shovels[name] == nil:
		l.shovels[name] = shovelLines{}
	}
	entries := slices.DeleteFunc(l.shovels[name][key], func(old shovelEntry) bool { return old.member == member || old.member == "" || member == "" })
	if len(entries) == maxMembers {
		l.fail("%s: %s has more than %d members", line.place, key, maxMembers)
		return
	}
	quoted := strings.IndexFunc(strings.TrimSpace(line.raw), func(r rune) bool { return closingQuotes[r] != "" }) == 0
	l.shovels[name][key] = append(entries, shovelEntry{entry{line.place, member, value}, quoted})
}

func (l *loader) deriveShovels() {
	links := &l.config.Links
	for _, name := range slices.Sorted(maps.Keys(l.shovels)) {
		links.Static = append(links.Static, l.shovels[name].shovel(name, l.config.Seed.VHost))
	}
}

func (lines shovelLines) shovel(name, defaultVHost string) Shovel {
	shovel := Shovel{Name: name, VHost: defaultVHost, lines: lines}
	for _, key := range slices.Sorted(maps.Keys(lines)) {
		if first := lines[key][0]; key == "vhost" && first.member == "" {
			shovel.VHost = cmp.Or(first.value, defaultVHost)
		} else {
			shovel.Definition = append(shovel.Definition, message.Field{Name: key, Value: shovelValue(key, lines[key])})
		}
	}
	return shovel
}

// PlaceOf returns the file and the line of a key, or for a missing one those of another.
func (s Shovel) PlaceOf(key string) string {
	if s.lines[key] == nil {
		key = slices.Min(slices.Collect(maps.Keys(s.lines)))
	}
	return s.lines[key][0].place
}

// shovelValue returns a list for URIs, a table for a key with members, and otherwise text.
func shovelValue(key string, entries []shovelEntry) message.Value {
	if strings.HasSuffix(key, "-uri") {
		return uriList(entries)
	}
	if entries[0].member == "" {
		return message.String(entries[0].value)
	}
	var table message.Table
	for _, e := range entries {
		value := message.String(e.value)
		if strings.HasSuffix(key, "-args") && !e.quoted && !strings.HasPrefix(e.member, "x-dead-letter-") {
			value = argumentValue(e.value)
		}
		table = append(table, message.Field{Name: e.member, Value: value})
	}
	return message.Nested(table)
}

// uriList also splits a line at each comma that another URI follows, as a password may have others.
func uriList(entries []shovelEntry) message.Value {
	var uris []message.Value
	for _, e := range entries {
		start := 0
		for _, at := range nextURI.FindAllStringSubmatchIndex(e.value, -1) {
			uris, start = append(uris, message.String(e.value[start:at[0]])), at[2]
		}
		uris = append(uris, message.String(e.value[start:]))
	}
	return message.Array(uris...)
}

func argumentValue(text string) message.Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return message.Int64(n)
	}
	if on := strings.EqualFold(text, "true"); on || strings.EqualFold(text, "false") {
		return message.Bool(on)
	}
	return message.String(text)
}

// Describe returns the shovel as a file has it, with its URIs as showURI writes them.
func (s Shovel) Describe(showURI func(string) string) string {
	var out strings.Builder
	prefix := shovelPrefix + escapeDots(s.Name) + "."
	fmt.Fprintf(&out, "%svhost = %s\n", prefix, s.VHost)
	for _, field := range s.Definition {
		uris, isList := field.Value.AsArray()
		for i, uri := range uris {
			fmt.Fprintf(&out, "%s%s.%d = %s\n", prefix, field.Name, i+1, showURI(uri.String()))
		}
		members, isTable := field.Value.AsTable()
		for _, member := range members {
			fmt.Fprintf(&out, "%s%s.%s = %s\n", prefix, field.Name, member.Name, member.Value)
		}
		if !isList && !isTable {
			fmt.Fprintf(&out, "%s%s = %s\n", prefix, field.Name, cmp.Or(field.Value.String(), `""`))
		}
	}
	return out.String()
}

// escapeDots writes a name as a part of a key.
func escapeDots(name string) string { return strings.ReplaceAll(name, ".", `\.`) }
