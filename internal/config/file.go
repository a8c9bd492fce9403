package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

var (
	keySyntax    = regexp.MustCompile(`^[a-zA-Z_][^\s"'#:,;{}\pC]{0,254}$`)
	lineEnd      = regexp.MustCompile(`\r\n?|\n`)
	commentStart = regexp.MustCompile(`[\s\p{Zs}]#`)
	// In a secret, only a # that stands alone starts a comment.
	loneCommentStart = regexp.MustCompile(`[\s\p{Zs}]#+(\s|$)`)
	reference        = regexp.MustCompile(`\$\((\s*[a-zA-Z_]\w*\s*|<[^)]+)\)`)
	closingQuotes    = map[rune]string{'"': `"`, '\'': "'", '“': "”", '‘': "’"}
)

// line is an assignment in a file. Its value still has any quotes and comment.
type line struct{ place, key, raw string }

// filesAt returns a file or a directory's *.conf files, and then those of the conf.d there.
func filesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	files, dir := []string{path}, filepath.Dir(path)
	if info.IsDir() {
		if files, err = confFiles(path); err != nil {
			return nil, err
		}
		dir = path
	}
	more, err := confFiles(filepath.Join(dir, "conf.d"))
	if errors.Is(err, fs.ErrNotExist) {
		return files, nil
	}
	return append(files, more...), err
}

func confFiles(dir string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && filepath.Ext(name) == ".conf" && name[0] != '.' {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files, err
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxFileBytes)
	}
	return decode(data)
}

// decode converts UTF-16. Without a byte order mark, the zero half of the first character gives it away.
func decode(data []byte) (string, error) {
	var unmarked transform.Transformer = transform.Nop
	switch bytes.IndexByte(data, 0) {
	case 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	return string(decoded), err
}

// splitLines returns the assignments of a file, and an error for each other line.
func splitLines(name, content string) (lines []line, problems []error) {
	for i, whole := range lineEnd.Split(content, -1) {
		// Joining files leaves byte order marks in the middle.
		whole = strings.TrimSpace(strings.TrimPrefix(whole, "\ufeff"))
		if whole == "" || whole[0] == '#' {
			continue
		}
		place := fmt.Sprintf("%s:%d", name, i+1)
		key, raw, assigns := strings.Cut(whole, "=")
		key = strings.TrimSpace(key)
		switch {
		case !utf8.ValidString(whole) || strings.ContainsRune(whole, 0):
			problems = append(problems, fmt.Errorf("%s: the line is not UTF-8 text", place))
		case whole[0] == '[' || whole[0] == '%':
			return lines, append(problems, fmt.Errorf("%s: want key = value, as in rabbitmq.conf; Erlang terms and [sections] are not read", place))
		case !assigns || !keySyntax.MatchString(key):
			problems = append(problems, fmt.Errorf("%s: want key = value, or a comment that starts with #", place))
		default:
			lines = append(lines, line{place, key, raw})
		}
	}
	return lines, problems
}

// unquote returns a value without its quotes or its comment.
func unquote(raw string, secret bool) (string, error) {
	trimmed := strings.TrimSpace(raw)
	opening, width := utf8.DecodeRuneInString(trimmed)
	if closing, quoted := closingQuotes[opening]; quoted {
		return upToQuote(trimmed[width:], closing)
	}
	comment := commentStart
	if secret {
		comment = loneCommentStart
	}
	if at := comment.FindStringIndex(raw); at != nil {
		raw = raw[:at[0]]
	}
	return strings.TrimSpace(raw), nil
}

// upToQuote cuts at the first quote that nothing but a comment follows.
func upToQuote(value, closing string) (string, error) {
	for from := 0; ; {
		at := strings.Index(value[from:], closing)
		if at < 0 {
			return "", errors.New("the opening quote is not closed at the end of the value")
		}
		from += at + len(closing)
		if rest := strings.TrimSpace(value[from:]); rest == "" || rest[0] == '#' && (value[from] != '#' || !strings.Contains(rest, closing)) {
			return value[:from-len(closing)], nil
		}
	}
}

// expand replaces $(VARIABLE) and $(< FILE). What they yield is not expanded again.
func expand(value string, environment map[string]string) (expanded string, err error) {
	length := len(value)
	expanded = reference.ReplaceAllStringFunc(value, func(match string) (replacement string) {
		if err != nil {
			return ""
		}
		replacement, err = resolve(strings.TrimSpace(match[2:len(match)-1]), environment)
		if length += len(replacement); length > maxFileBytes {
			err = fmt.Errorf("the value expands to more than %d bytes", maxFileBytes)
		}
		return replacement
	})
	return expanded, err
}

func resolve(name string, environment map[string]string) (string, error) {
	if path, isFile := strings.CutPrefix(name, "<"); isFile {
		content, err := readText(strings.TrimSpace(path))
		return strings.TrimRight(content, "\r\n"), err
	}
	value, isSet := environment[name]
	if !isSet {
		return "", fmt.Errorf("the variable %s is not set", name)
	}
	return value, nil
}
