package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/textfile"
)

// maxProblems is how many errors are reported before the rest of the files is given up.
const maxProblems = 20

// Sources are where settings come from.
type Sources struct {
	// Flags has the flags that were given, by name.
	Flags map[string]string
	// Environment is a list of NAME=value. An empty variable counts as unset.
	Environment []string
	// Path is a file or a directory. If it is empty, a variable may name one.
	Path string
}

// source ranks Sources, weakest first.
type source int

const (
	fromDefault source = iota
	fromFallback
	fromFile
	fromVariable
	fromFlag
)

// entry is one value for a setting, or one member for a list.
type entry struct {
	// place says where it was written, for errors.
	place         string
	member, value string
}

type loader struct {
	config      *Config
	table       table
	environment map[string]string
	ignored     map[string]bool
	shovels     map[string]shovelLines
	// erlangFiles are those beside the configuration that Warren cannot read.
	erlangFiles []string
	// plugins are those of RabbitMQ's that are enabled.
	plugins []string
	// apiIsInternal says that a file keeps the API to the stored users.
	apiIsInternal bool
	problems      []error
}

// Load reads and checks the settings. Its error has a line for each mistake.
func Load(sources Sources) (*Config, error) {
	l := newLoader(sources.Environment)
	if err := l.readFiles(sources.Path); err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return l.finish(sources.Flags)
}

func newLoader(environment []string) *loader {
	c := defaults()
	l := &loader{config: c, table: newTable(c), environment: map[string]string{}, ignored: map[string]bool{}, shovels: map[string]shovelLines{}}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		l.environment[name] = strings.TrimSuffix(value, "\r") // A file of variables that was saved on Windows leaves this.
	}
	return l
}

func (l *loader) finish(flags map[string]string) (*Config, error) {
	for _, s := range l.table {
		if value, given := flags[s.flag]; given {
			s.override(fromFlag, "--"+s.flag, value)
		} else {
			l.takeVariables(s)
		}
		l.apply(s)
	}
	l.judgeVariables()
	l.checkErlangFiles()
	if len(l.problems) == 0 {
		l.derive()
	}
	if len(l.problems) > 0 {
		return nil, errors.Join(l.problems[:min(len(l.problems), maxProblems)]...)
	}
	return l.config, nil
}

func (l *loader) fail(format string, arguments ...any) {
	l.problems = append(l.problems, fmt.Errorf(format, arguments...))
}

func (l *loader) warn(warning string) { l.config.Warnings = append(l.config.Warnings, warning) }

func (l *loader) readFiles(named string) error {
	if err := l.locate(named); err != nil {
		return err
	}
	for _, name := range l.config.Files {
		content, err := readText(name)
		if err != nil {
			return err
		}
		l.read(name, content)
	}
	return nil
}

func (l *loader) read(name, content string) {
	lines, problems := splitLines(name, content)
	l.problems = append(l.problems, problems...)
	for _, line := range lines {
		if len(l.problems) >= maxProblems {
			return
		}
		l.table = append(l.table, l.config.VHostDefaults.introduce(line.key)...)
		if l.config.VHostDefaults.count() > maxDefaults {
			l.fail("%s: there are more than %d default users, limits and policies", line.place, maxDefaults)
			return
		}
		if isShovelKey(line.key) {
			l.readShovel(line)
		} else if s, member := l.table.find(line.key); s == nil {
			l.judgeForeign(line)
		} else if value, err := l.valueOf(line, s.secret); err != nil {
			l.fail("%s: %s: %w", line.place, line.key, err)
		} else if !s.add(entry{line.place + ": " + line.key, member, value}) {
			l.fail("%s: %s has more than %d members", line.place, s.key, maxMembers)
		}
	}
}

func (l *loader) valueOf(line line, secret bool) (string, error) {
	if line.isBlock {
		return line.raw, nil
	}
	value, err := unquote(line.raw, secret)
	if err != nil {
		return "", err
	}
	if secret && strings.Contains(line.raw, " #") && strings.HasPrefix(strings.TrimSpace(line.raw), value) {
		l.warn(fmt.Sprintf("%s: %s: a # that stands alone starts a comment, and any other is kept; put the value in quotes to be sure", line.place, line.key))
	}
	value, err = expand(value, l.environment)
	if err != nil && secret && !errors.Is(err, textfile.ErrEncoding) {
		// The reference may be a part of the secret that only looks like one.
		return "", errors.New("the value refers to a variable that is not set, or a file that cannot be read")
	}
	return value, err
}
