package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/internal/pcre"
)

const (
	maxSize = 1 << 60
	// levelNone is above every level that is logged.
	levelNone = slog.LevelError + 4
)

var (
	sizeSyntax   = regexp.MustCompile(`(?i)^(?:\d+|\d+(?:\.\d+)? ?[kmgtp]i?)b?$`)
	prefixSyntax = regexp.MustCompile(`^[\w/-]*$`)
	hostSyntax   = regexp.MustCompile(`^[\w.-]*[a-zA-Z][\w.-]*$`)
)

func text(value string) (string, error) { return value, nil }

func nonEmpty(value string) (string, error) {
	if value == "" {
		return "", errors.New("want a value")
	}
	return value, nil
}

func password(value string) (string, error) {
	if strings.HasPrefix(value, "encrypted:") {
		return "", errors.New("encrypted values are not supported: use $(VARIABLE) or $(< FILE)")
	}
	return nonEmpty(value)
}

func pattern(value string) (string, error) {
	_, err := pcre.Compile(value)
	return value, err
}

func pathPrefix(value string) (string, error) {
	if !prefixSyntax.MatchString(value) {
		return "", errors.New("want a path of letters, digits, - and _, such as /rabbitmq")
	}
	return strings.TrimSuffix(path.Clean("/"+value), "/"), nil
}

func oneOf(choices ...string) parser[string] {
	return func(value string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(value, choice) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("want one of %s", strings.Join(choices, ", "))
	}
}

func boolean(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", "off", "no", "0":
		return false, nil
	}
	return false, errors.New("want true or false")
}

func integer[T int | uint16 | uint32](most T) parser[T] {
	return func(value string) (T, error) {
		n, err := strconv.ParseUint(value, 10, 64)
		if err != nil || n > uint64(most) {
			return 0, fmt.Errorf("want a whole number from 0 to %d", most)
		}
		return T(n), nil
	}
}

// unlimitedOr reads the words for no limit as zero.
func unlimitedOr[T int | time.Duration](parse parser[T]) parser[T] {
	return func(value string) (T, error) {
		if slices.Contains([]string{"infinity", "undefined", "never", "false"}, strings.ToLower(value)) {
			return 0, nil
		}
		return parse(value)
	}
}

// quota reads a limit on a count, and infinity as zero.
func quota(value string) (int, error) {
	if strings.EqualFold(value, "infinity") {
		return 0, nil
	}
	n, err := integer[int](math.MaxInt32)(value)
	if err != nil || n == 0 {
		return 0, errors.New("want a whole number from 1, or infinity")
	}
	return n, nil
}

func ratio(most float64) parser[float64] {
	return func(value string) (float64, error) {
		if r, err := strconv.ParseFloat(value, 64); err == nil && r >= 0 && r <= most {
			return r, nil
		}
		return 0, fmt.Errorf("want a number from 0 to %g, such as 0.6", most)
	}
}

// size reads bytes. As in RabbitMQ, GB is decimal, while GiB, Gi and G are binary.
func size(least, most int64) parser[int64] {
	return func(value string) (int64, error) {
		if !sizeSyntax.MatchString(value) {
			return 0, errors.New("want a size such as 1048576, 500MB or 1.5GiB")
		}
		if strings.ContainsAny(value[len(value)-1:], "kmgtpKMGTP") {
			value += "i"
		}
		n, err := humanize.ParseBytes(value)
		if err != nil || n < uint64(least) || n > uint64(most) {
			return 0, fmt.Errorf("want a size from %s to %s", humanize.IBytes(uint64(least)), humanize.IBytes(uint64(most)))
		}
		return int64(n), nil
	}
}

func frameMax(value string) (uint32, error) {
	n, err := size(0, math.MaxUint32)(value)
	if err == nil && n > 0 && n < MinFrameMax {
		err = fmt.Errorf("want 0, or at least %d", MinFrameMax)
	}
	return uint32(n), err
}

func duration(least time.Duration) parser[time.Duration] {
	return func(value string) (time.Duration, error) {
		d, err := time.ParseDuration(value)
		if err != nil || d < least {
			return 0, fmt.Errorf("want a time from %v up, such as 500ms, 30s or 24h", least)
		}
		return d, nil
	}
}

// milliseconds is duration for RabbitMQ's keys, whose numbers have no unit.
func milliseconds(least time.Duration) parser[time.Duration] {
	return func(value string) (time.Duration, error) {
		if _, err := strconv.ParseUint(value, 10, 64); err == nil {
			value += "ms"
		}
		return duration(least)(value)
	}
}

func port(value string) (string, error) {
	n, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return "", errors.New("want a port from 0 to 65535")
	}
	return strconv.FormatUint(n, 10), nil
}

func host(value string) (string, error) {
	if ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(value, "["), "]")); err == nil {
		return ip.String(), nil
	}
	if !hostSyntax.MatchString(value) {
		return "", errors.New("want an IP address or a host name")
	}
	return value, nil
}

// address reads PORT, which means every interface, or HOST:PORT. RabbitMQ
// writes an IPv6 host without brackets.
func address(value string) (string, error) {
	colon := strings.LastIndexByte(value, ':')
	var name string
	number, err := port(value[colon+1:])
	if err == nil && colon > 0 {
		name, err = host(value[:colon])
	}
	if err != nil {
		return "", errors.New("want PORT or HOST:PORT, with a port from 0 to 65535")
	}
	return net.JoinHostPort(name, number), nil
}

func network(value string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(value); err == nil {
		return ip.Unmap().Prefix(ip.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(value)
	if err != nil {
		return prefix, errors.New("want an IP address, or a network such as 10.0.0.0/24")
	}
	return prefix.Masked(), nil
}

func logLevel(value string) (slog.Level, error) {
	switch strings.ToLower(value) {
	case "debug":
		return slog.LevelDebug, nil
	case "info", "notice":
		return slog.LevelInfo, nil
	case "warning", "warn":
		return slog.LevelWarn, nil
	case "error", "critical", "alert", "emergency":
		return slog.LevelError, nil
	case "none":
		return levelNone, nil
	}
	return 0, errors.New("want one of debug, info, warning, error, none")
}

func logFormat(value string) (string, error) {
	if strings.EqualFold(value, "plaintext") {
		return "text", nil
	}
	return oneOf("text", "json")(value)
}

func certificateLogin(value string) (string, error) {
	if value == "subject_alt_name" {
		value = "subject_alternative_name"
	}
	return oneOf("distinguished_name", "common_name", "subject_alternative_name")(value)
}
