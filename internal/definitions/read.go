package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
)

// place is where an entry starts. The file is empty for a request's body.
type place struct {
	file string
	line int
}

func (p place) String() string {
	if p.file == "" {
		return fmt.Sprintf("line %d", p.line)
	}
	return fmt.Sprintf("%s: line %d", p.file, p.line)
}

// batch is what one import has read, from one file or several.
type batch struct {
	entities []meta.Entity
	places   map[meta.Entity]place
	warnings []warning
	// protectionUnsaid has the virtual hosts whose entries leave their protection from deletion as it is.
	protectionUnsaid []*meta.VHost
}

type warning struct {
	place
	text string
}

// headerKeys describe an export, and define nothing.
var headerKeys = []string{
	"rabbit_version", "rabbitmq_version", "product_name", "product_version", "rabbitmq_definition_format", "explanation",
	"original_cluster_name", "original_vhost_name", "metadata", "description", "limits",
}

// reader walks one file that is known to be JSON.
type reader struct {
	*batch
	data    []byte
	decoder *json.Decoder
	// only is the virtual host that takes every entry, or empty.
	only Text
	// version is that of the RabbitMQ that wrote the file, if it says.
	version string
	// at is the place of the byte at offset.
	at     place
	offset int
}

func (b *batch) read(file string, data []byte, vhost string) error {
	if len(data) > MaxBytes {
		return inFile(file, fmt.Errorf("definitions may take at most %d MiB", MaxBytes>>20))
	}
	data, err := checkedObject(data, maxDepth)
	if err != nil {
		return inFile(file, err)
	}
	r := &reader{batch: b, data: data, decoder: json.NewDecoder(bytes.NewReader(data)), only: Text(vhost), at: place{file, 1}}
	r.version = versionOf(data)
	r.decoder.UseNumber()
	_, err = r.decoder.Token()
	for err == nil && r.decoder.More() {
		err = r.readSection()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.at, err)
	}
	return nil
}

// versionOf looks through the whole file, as the version may follow the users.
func versionOf(data []byte) string {
	var header struct {
		Current string `json:"rabbitmq_version"`
		Old     string `json:"rabbit_version"`
	}
	_ = json.Unmarshal(data, &header) // What is not text is no version.
	return cmp.Or(header.Current, header.Old)
}

func inFile(file string, err error) error {
	if file == "" {
		return err
	}
	return fmt.Errorf("%s: %w", file, err)
}

// next returns the next value, and moves the place to its start.
func (r *reader) next() (value json.RawMessage, err error) {
	if err = r.decoder.Decode(&value); err == nil {
		r.moveTo(int(r.decoder.InputOffset()) - len(value))
	}
	return value, err
}

func (r *reader) moveTo(offset int) {
	r.at.line += bytes.Count(r.data[r.offset:offset], []byte("\n"))
	r.offset = offset
}

func (r *reader) warn(format, name string) {
	r.warnings = append(r.warnings, warning{r.at, fmt.Sprintf(format, name)})
}

func (r *reader) readSection() error {
	token, err := r.decoder.Token()
	if err != nil {
		return err
	}
	r.moveTo(int(r.decoder.InputOffset()))
	name, _ := token.(string)
	section, known := sections[name]
	if known && (r.only == "" || section.perVHost) {
		return r.readEntries(name, section)
	}
	if known {
		r.warn("%q is skipped in an import into one vhost", name)
	} else if !slices.Contains(headerKeys, name) {
		r.warn("%.80q is skipped: it is not a section of definitions", name)
	}
	value, err := r.next()
	var limits Table
	if name == "limits" && limits.UnmarshalJSON(value) == nil && len(limits) > 0 {
		r.warn("%q is skipped: an import does not take the limits of the vhost that was exported", name)
	}
	return err
}

func (r *reader) readEntries(name string, s section) error {
	if token, err := r.decoder.Token(); err != nil || token == nil {
		return err
	} else if token != json.Delim('[') {
		return fmt.Errorf("%s must be a list", name)
	}
	for index := 0; r.decoder.More(); index++ {
		entry, err := r.next()
		if err != nil {
			return err
		}
		if err = r.readEntry(s, entry); err != nil {
			return fmt.Errorf("%s[%d]%s: %w", name, index, label(entry), err)
		}
	}
	_, err := r.decoder.Token()
	return err
}

func (r *reader) readEntry(s section, entry []byte) error {
	if entry[0] != '{' {
		return errors.New("it must be an object")
	}
	if missing := missingKeys(entry, s.required); len(missing) > 0 {
		return fmt.Errorf("it has no %s", strings.Join(missing, " and no "))
	}
	return s.add(r, entry)
}

// label names an entry that could not be read, as far as it can.
func label(entry []byte) string {
	var names struct{ Name, User, Destination string }
	_ = json.Unmarshal(entry, &names) // A field of another type stays empty.
	if name := cmp.Or(names.Name, names.User, names.Destination); name != "" {
		return fmt.Sprintf(" %.255q", name)
	}
	return ""
}

// add takes an entity, unless there was an error in making it.
func (r *reader) add(entity meta.Entity, err error) error {
	if err != nil {
		return err
	}
	if slices.Contains(entity.Parents(), meta.VHostKey("")) || meta.KindOf(entity) == meta.KindBinding && entity.Key().VHost == "" {
		return errors.New("it has no vhost; to import one vhost's definitions, name the vhost")
	}
	if r.places == nil {
		r.places = map[meta.Entity]place{}
	}
	r.entities, r.places[entity] = append(r.entities, entity), r.at
	return nil
}
