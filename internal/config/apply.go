package config

import (
	"errors"
	"slices"
	"strings"
)

const maxMembers = 1000

// add takes an entry from a file, in place of an earlier one for the same key.
// It reports whether there was room.
func (s *setting) add(e entry) bool {
	if s.source == fromDefault && s.sticky {
		for _, member := range s.field.show() {
			s.given = append(s.given, entry{member: member, value: "true"})
		}
	}
	s.source = fromFile
	if s.field.shape != single && e.member == "" {
		s.override(fromFile, e.place, e.value)
		return true
	}
	s.given = slices.DeleteFunc(s.given, func(old entry) bool { return old.member == e.member })
	s.given = append(s.given, e)
	return len(s.given) <= maxMembers
}

// override replaces all that was given. A list is written with commas, or as none.
func (s *setting) override(from source, place, value string) {
	s.source, s.given = from, nil
	if s.field.shape == single {
		s.given = []entry{{place: place, value: value}}
		return
	}
	if strings.EqualFold(value, "none") {
		return
	}
	for _, member := range strings.SplitN(value, ",", maxMembers) {
		e := entry{place: place, value: strings.TrimSpace(member)}
		if s.field.shape == bySwitches {
			e.member, e.value = e.value, "true"
		}
		s.given = append(s.given, e)
	}
}

// apply puts what was given for a setting into its field.
func (l *loader) apply(s *setting) {
	if s.source != fromDefault && s.field.shape != single {
		s.field.clear()
	}
	for _, e := range s.given {
		err := s.set(e)
		// A # straight after a number or a word can only be a comment.
		if before, _, cut := strings.Cut(e.value, "#"); err != nil && cut && s.source == fromFile {
			err = s.set(entry{member: e.member, value: before})
		}
		if err != nil && s.secret {
			l.fail("%s: %w", e.place, err)
		} else if err != nil {
			l.fail("%s: %w, not %.80q", e.place, err, e.value)
		}
	}
}

func (s *setting) set(e entry) error {
	if s.field.shape == byName {
		return s.field.put(e.member, e.value)
	}
	if s.field.shape != bySwitches {
		return s.field.set(e.value)
	}
	if _, err := boolean(e.member); err == nil || e.member == "" {
		return errors.New("want " + s.key + ".NAME = true or false, or a list of names, or none")
	}
	on, err := boolean(e.value)
	if !on {
		return err
	}
	return s.field.set(e.member)
}
