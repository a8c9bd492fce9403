package link

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/warrenmq/warren/internal/message"
)

const (
	maxShortString = 255
	// maxUnknownKeys is how many unknown keys a refusal names.
	maxUnknownKeys = 5
)

// KeyError is a mistake in one key of a shovel. Its text names the key, and holds no password.
type KeyError struct {
	Key string
	err error
}

func (e *KeyError) Error() string { return e.err.Error() }

// KeyErrors are all the mistakes in a shovel.
type KeyErrors []*KeyError

func (e KeyErrors) Error() string {
	texts := make([]string, len(e))
	for i, problem := range e {
		texts[i] = problem.Error()
	}
	return strings.Join(texts, "; ")
}

// shovelKeys reads a definition key by key, and gathers its mistakes. A null
// counts as absent. Numbers and booleans may be text, as a configuration file's are.
type shovelKeys struct {
	given    message.Table
	known    []string
	problems KeyErrors
}

func (k *shovelKeys) fail(key, problem string) {
	k.problems = append(k.problems, &KeyError{key, errors.New(key + ": " + problem)})
}

func (k *shovelKeys) failed(keys ...string) bool {
	return slices.ContainsFunc(k.problems, func(e *KeyError) bool { return slices.Contains(keys, e.Key) })
}

func (k *shovelKeys) take(key string) (value message.Value, given bool) {
	k.known = append(k.known, key)
	value, _ = k.given.Get(key)
	return value, value.Kind() != message.KindVoid
}

// either returns the key, or its older name if only that is given.
func (k *shovelKeys) either(key, older string) string {
	_, hasKey := k.take(key)
	if _, hasOlder := k.take(older); hasOlder && !hasKey {
		return older
	}
	return key
}

// name reads an AMQP short string, or returns nil.
func (k *shovelKeys) name(key string) *string {
	value, given := k.take(key)
	if !given {
		return nil
	}
	text, isText := value.AsString()
	if !isText || len(text) > maxShortString {
		k.fail(key, fmt.Sprintf("want text of at most %d bytes", maxShortString))
		return nil
	}
	return &text
}

// texts reads a required text or list of them. It returns nil after a mistake.
func (k *shovelKeys) texts(key string) (texts []string) {
	value, given := k.take(key)
	items, isList := value.AsArray()
	if !isList {
		items = []message.Value{value}
	}
	if !given || len(items) == 0 {
		k.fail(key, "it is required")
		return nil
	}
	for _, item := range items {
		text, isText := item.AsString()
		if !isText {
			k.fail(key, "want a URI or a list of URIs")
			return nil
		}
		texts = append(texts, text)
	}
	return texts
}

// choice reads one of some words, of which the first is the default.
func (k *shovelKeys) choice(key string, words ...string) string {
	value, given := k.take(key)
	if word, _ := value.AsString(); slices.Contains(words, word) {
		return word
	}
	if given {
		k.fail(key, "want one of "+strings.Join(words, ", "))
	}
	return words[0]
}

func (k *shovelKeys) boolean(key string) bool {
	value, given := k.take(key)
	on, isBool := value.AsBool()
	word, _ := value.AsString()
	if given && !isBool && !strings.EqualFold(word, "true") && !strings.EqualFold(word, "false") {
		k.fail(key, "want true or false")
	}
	return on || strings.EqualFold(word, "true")
}

func (k *shovelKeys) integer(key string, usual, most int64) int64 {
	value, given := k.take(key)
	if n, isCount := countOf(value); isCount && n <= most {
		return n
	}
	if given {
		k.fail(key, fmt.Sprintf("want a whole number from 0 to %d", most))
	}
	return usual
}

// table reads an object. RabbitMQ exports an empty one as [].
func (k *shovelKeys) table(key string) message.Table {
	value, given := k.take(key)
	table, isTable := value.AsTable()
	if given && !isTable && value != message.Array() {
		k.fail(key, "want a table of names and values")
	}
	return table
}

// integerArguments are those that every broker wants as integers. The rest are for the broker that gets them to judge.
var integerArguments = []string{
	"x-expires", "x-message-ttl", "x-max-length", "x-max-length-bytes", "x-max-priority", "x-delivery-limit",
	"x-quorum-initial-group-size", "x-consumer-timeout", "x-priority",
}

// arguments reads a queue's or a consumer's.
func (k *shovelKeys) arguments(key string) message.Table {
	table := k.table(key)
	for i, field := range table {
		if !slices.Contains(integerArguments, field.Name) {
			continue
		}
		n, err := strconv.ParseInt(field.Value.String(), 10, 64)
		table[i].Value = message.Int64(n)
		if err != nil {
			k.fail(key, field.Name+": want a whole number")
		}
	}
	return table
}

// finish returns the mistakes, among them any key that nothing has asked for.
func (k *shovelKeys) finish() KeyErrors {
	var unknown KeyErrors
	for _, field := range k.given {
		if !slices.Contains(k.known, field.Name) && len(unknown) < maxUnknownKeys {
			unknown = append(unknown, &KeyError{field.Name, fmt.Errorf("unknown key %q%s", Redact(field.Name), k.suggestion(field.Name))})
		}
	}
	return append(unknown, k.problems...)
}

func (k *shovelKeys) suggestion(typed string) (hint string) {
	mostEdits := 3
	for _, key := range k.known {
		if edits := levenshtein.ComputeDistance(strings.ToLower(typed), key); edits <= mostEdits {
			hint, mostEdits = " (did you mean "+key+"?)", edits-1
		}
	}
	return hint
}

func numberOf(value message.Value) (float64, bool) {
	if n, isInteger := value.AsInt(); isInteger {
		return float64(n), true
	}
	if text, isText := value.AsString(); isText {
		number, err := strconv.ParseFloat(text, 64)
		return number, err == nil && !math.IsNaN(number)
	}
	return value.AsFloat()
}

// countOf reads a whole number that is not negative.
func countOf(value message.Value) (int64, bool) {
	if n, isInteger := value.AsInt(); isInteger {
		return n, n >= 0
	}
	if text, isText := value.AsString(); isText {
		n, err := strconv.ParseInt(text, 10, 64)
		return n, err == nil && n >= 0
	}
	number, isNumber := value.AsFloat()
	return int64(number), isNumber && number >= 0 && number < 1<<53 && number == math.Trunc(number)
}
