package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// shape is how a file spells a setting.
type shape int

const (
	single     shape = iota // key = value
	byValue                 // key.anything = member
	bySwitches              // key.member = true
	byName                  // key.member = value
)

// field is a part of a Config, read from text and shown as text.
type field struct {
	shape shape
	// set replaces a single value, or adds a member to a list.
	set  func(text string) error
	show func() []string
	// put takes the place of set where the shape is byName.
	put func(member, text string) error
	// clear empties a list.
	clear func()
}

// parser reads a value. Its error says what is wanted, and does not quote the text.
type parser[T comparable] func(text string) (T, error)

func scalar[T comparable](target *T, parse parser[T]) field {
	return field{
		set: func(text string) (err error) {
			*target, err = parse(text)
			return err
		},
		show: func() []string { return []string{fmt.Sprint(*target)} },
	}
}

// mapEntry is a single value that is kept under a key, and shows nothing until it is set.
func mapEntry[T comparable](target map[string]T, key string, parse parser[T]) field {
	return field{
		set: func(text string) (err error) {
			target[key], err = parse(text)
			return err
		},
		show: func() []string {
			if value, isSet := target[key]; isSet {
				return []string{fmt.Sprint(value)}
			}
			return nil
		},
	}
}

func list[T comparable](target *[]T, parse parser[T]) field {
	return field{
		shape: byValue,
		set: func(text string) error {
			member, err := parse(text)
			if err == nil && !slices.Contains(*target, member) {
				*target = append(*target, member)
			}
			return err
		},
		show: func() (members []string) {
			for _, member := range *target {
				members = append(members, fmt.Sprint(member))
			}
			return members
		},
		clear: func() { *target = nil },
	}
}

// named is a value for each member. Those of a list with commas are numbered from 1.
func named(target map[string]string, parse parser[string]) field {
	return field{
		shape: byName,
		put: func(member, text string) (err error) {
			target[cmp.Or(member, strconv.Itoa(len(target)+1))], err = parse(text)
			return err
		},
		show: func() (members []string) {
			for _, member := range slices.Sorted(maps.Keys(target)) {
				members = append(members, member+": "+target[member])
			}
			return members
		},
		clear: func() { clear(target) },
	}
}

// quotaField is a limit on a count, which is zero for none.
func quotaField(target *int) field {
	f := scalar(target, quota)
	f.show = func() []string {
		if *target == 0 {
			return []string{"infinity"}
		}
		return []string{fmt.Sprint(*target)}
	}
	return f
}

func switches(target *[]string) field {
	f := list(target, nonEmpty)
	f.shape = bySwitches
	return f
}
