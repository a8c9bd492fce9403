package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

const (
	variablePrefix = "WARREN_"
	fallbackPrefix = "WARREN_FALLBACK_"
	rabbitPrefix   = "RABBITMQ_"

	// CookieVariable has the cluster's secret, unless cookie_file is set.
	CookieVariable      = "RABBITMQ_ERLANG_COOKIE"
	nodeAddressVariable = "RABBITMQ_NODE_IP_ADDRESS"
	nodePortVariable    = "RABBITMQ_NODE_PORT"
)

// The rest of RabbitMQ's variables, and of its image's. Any other with the prefix
// is left alone: applications and Kubernetes set RABBITMQ_URL, RABBITMQ_PORT and more.
var (
	// retiredVariables stop RabbitMQ's image too. Each has the key that replaces it.
	retiredVariables = listRetiredVariables()
	// dataVariables move RabbitMQ's messages, usually to a volume that outlasts the machine or the container.
	dataVariables = keys(rabbitPrefix, "MNESIA_BASE MNESIA_DIR QUORUM_DIR")
	// flagVariables have flags for Erlang, among which any setting may be.
	flagVariables    = keys(rabbitPrefix, "SERVER_ADDITIONAL_ERL_ARGS SERVER_ERL_ARGS SERVER_START_ARGS")
	ignoredVariables = keys(rabbitPrefix, `DIST_PORT DISTRIBUTION_BUFFER_SIZE FEATURE_FLAGS FEATURE_FLAGS_FILE
		LOG LOGS LOG_BASE MAX_OPEN_FILES MOTD_FILE PID_FILE PLUGINS_DIR PLUGINS_EXPAND_DIR PRODUCT_NAME PRODUCT_VERSION STREAM_DIR USE_LONGNAME`)

	settingFlag = regexp.MustCompile(`(?:^|\s)(-rabbit\w*|-conf\w*|-args_file|inet_dist_use_interface)\b`)
)

func listRetiredVariables() map[string]string {
	retired := map[string]string{"RABBITMQ_VM_MEMORY_HIGH_WATERMARK": "vm_memory_high_watermark.relative"}
	for _, option := range keys("", "cacertfile certfile depth fail_if_no_peer_cert keyfile verify") {
		retired["RABBITMQ_SSL_"+strings.ToUpper(option)] = "ssl_options." + option
		retired["RABBITMQ_MANAGEMENT_SSL_"+strings.ToUpper(option)] = "management.ssl." + option
	}
	return retired
}

// DataDirVariable returns the data directory that the process's environment names, for the tools that read no file of settings.
func DataDirVariable() string {
	return cmp.Or(os.Getenv(variablePrefix+"DATA_DIR"), dataDirIn(os.Getenv(homeVariable), os.Getenv(fallbackPrefix+"DATA_DIR")))
}

// takeVariables gives a setting the strongest of its variables, if that outranks what it has.
func (l *loader) takeVariables(s *setting) {
	inFile := s.rabbitVariable + "_FILE"
	switch {
	case l.environment[s.variable()] != "":
		s.override(fromVariable, s.variable(), l.environment[s.variable()])
	case s.rabbitVariable != "" && l.environment[s.rabbitVariable] != "":
		s.override(fromVariable, s.rabbitVariable, l.environment[s.rabbitVariable])
	case s.rabbitVariable != "" && l.environment[inFile] != "":
		value, err := readValue(l.environment[inFile])
		if err != nil {
			l.fail("%s: %w", inFile, err)
			return
		}
		s.override(fromVariable, inFile, value)
	case s.source == fromDefault && l.environment[s.fallbackVariable()] != "":
		s.override(fromFallback, s.fallbackVariable(), l.environment[s.fallbackVariable()])
	}
}

// judgeVariables deals with those that are no setting of Warren's. Their values may be secrets.
func (l *loader) judgeVariables() {
	known := []string{fileVariable, fallbackFileVariable, homeVariable}
	for _, s := range l.table {
		known = append(known, s.variable(), s.fallbackVariable())
	}
	for _, name := range slices.Sorted(maps.Keys(l.environment)) {
		switch value := l.environment[name]; {
		case value == "":
		case retiredVariables[name] != "":
			l.fail("%s is not read, nor any longer by RabbitMQ: set %s instead", name, retiredVariables[name])
		case slices.Contains(dataVariables, name) && l.table.sourceOf("data_dir") < fromFile:
			l.fail("%s is not read, as Warren needs a directory of its own: name one with WARREN_DATA_DIR", name)
		case slices.Contains(flagVariables, name) && settingFlag.MatchString(value):
			l.fail("%s has settings (%s), which Warren does not read from Erlang's flags: put them in rabbitmq.conf, and unset it",
				name, settingFlag.FindStringSubmatch(value)[1])
		case slices.Contains(slices.Concat(dataVariables, flagVariables, ignoredVariables), name):
			l.warn(name + " does not apply to Warren, and is ignored")
		case strings.HasPrefix(name, variablePrefix) && !slices.Contains(known, name):
			// Only a near miss is reported: Kubernetes makes WARREN_PORT and more for a service of that name.
			if meant := nearest(name, known, 2); meant != "" {
				l.warn(fmt.Sprintf("%s is not a setting; did you mean %s?", name, meant))
			}
		}
	}
}

// readVariables takes the assignments of a rabbitmq-env.conf, which the environment overrides.
// RabbitMQ runs that file in a shell. Here whatever would need one is an error.
func (l *loader) readVariables(path string) error {
	content, err := readText(path)
	if err != nil {
		return err
	}
	lines, problems := splitLines(path, exportKeyword.ReplaceAllString(content, "$1"))
	l.problems = append(l.problems, problems...)
	assigned := map[string]string{}
	for _, line := range lines {
		name := rabbitPrefix + strings.TrimPrefix(line.key, rabbitPrefix)
		value, err := unquote(line.raw, false)
		if err != nil || needsShell(line.raw, value) && !slices.Contains(slices.Concat(dataVariables, ignoredVariables), name) {
			l.fail("%s: %s needs a shell to be read: write its value out, in single quotes", line.place, line.key)
		}
		assigned[name] = value
	}
	for name, value := range assigned {
		l.environment[name] = cmp.Or(l.environment[name], value)
	}
	return nil
}

// needsShell reports whether a shell would take a value, which was written as raw, for more than its text.
func needsShell(raw, value string) bool {
	switch raw = strings.TrimSpace(raw); {
	case strings.HasPrefix(raw, "'"):
		return false
	case strings.HasPrefix(raw, `"`):
		return strings.ContainsAny(value, "$`\\\"")
	}
	return strings.ContainsAny(value, "$`\\\"';& \t")
}

var exportKeyword = regexp.MustCompile(`(^|[\r\n])[ \t]*export[ \t]+`)
