package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/textfile"
)

const maxFileBytes = 1 << 20

// maxKeyLength is not in keySyntax, where it would take 10 ms to compile at every start.
const maxKeyLength = 255

var (
	keySyntax    = regexp.MustCompile(`^[a-zA-Z_][^\s"'#:,;{}\pC]*$`)
	lineEnd      = regexp.MustCompile(`\r\n?|\n`)
	commentStart = regexp.MustCompile(`[\s\p{Zs}]#`)
	// In a secret, only a # that stands alone starts a comment.
	loneCommentStart = regexp.MustCompile(`[\s\p{Zs}]#+(\s|$)`)
	reference        = regexp.MustCompile(`\$\((\s*[a-zA-Z_]\w*\s*|<[^)]+)\)`)
	closingQuotes    = map[rune]string{'"': `"`, '\'': "'", '“': "”", '‘': "’"}
)

// line is an assignment in a file. Its value still has any quotes and comment, unless it is a block.
type line struct {
	place, key, raw string
	isBlock         bool
}

// blockQuote ends a key's line, and then stands alone after the lines of its value.
const blockQuote = "'''"

func readText(path string) (string, error) { return textfile.Read(path, maxFileBytes) }

// readValue returns the text of a file that holds one value, such as a password.
func readValue(path string) (string, error) {
	content, err := readText(path)
	if err != nil {
		return "", err
	}
	if err = textfile.Check([]byte(content)); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return strings.TrimRight(content, "\r\n"), nil
}

// splitLines returns the assignments of a file, and an error for each other line.
func splitLines(name, content string) (lines []line, problems []error) {
	all := lineEnd.Split(content, -1)
	for i := 0; i < len(all); i++ {
		whole := strings.TrimSpace(all[i])
		if whole == "" || whole[0] == '#' && !strings.ContainsRune(whole, 0) {
			continue
		}
		place := fmt.Sprintf("%s:%d", name, i+1)
		key, raw, assigns := strings.Cut(whole, "=")
		key = strings.TrimSpace(key)
		switch first, _ := utf8.DecodeRuneInString(whole); {
		case textfile.Check([]byte(whole)) != nil:
			return lines, append(problems, fmt.Errorf("%s: %w", place, textfile.ErrEncoding))
		case unicode.Is(unicode.Cf, first):
			problems = append(problems, fmt.Errorf("%s: the line starts with the invisible character %U: delete it", place, first))
		case whole[0] == '[' || whole[0] == '%':
			return lines, append(problems, fmt.Errorf("%s: want key = value, as in rabbitmq.conf; Erlang terms and [sections] are not read", place))
		case !assigns || !keySyntax.MatchString(key) || utf8.RuneCountInString(key) > maxKeyLength:
			problems = append(problems, fmt.Errorf("%s: want key = value, or a comment that starts with #", place))
		case strings.TrimSpace(raw) == blockQuote:
			length := slices.IndexFunc(all[i+1:], func(text string) bool { return strings.TrimSpace(text) == blockQuote })
			if length < 0 {
				return lines, append(problems, fmt.Errorf("%s: no line with %s alone ends the value", place, blockQuote))
			}
			lines = append(lines, line{place, key, strings.TrimSpace(strings.Join(all[i+1:][:length], "\n")), true})
			i += length + 1
		default:
			lines = append(lines, line{place: place, key: key, raw: raw})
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
		return readValue(strings.TrimSpace(path))
	}
	value, isSet := environment[name]
	if !isSet {
		return "", fmt.Errorf("the variable %s is not set", name)
	}
	return value, nil
}
