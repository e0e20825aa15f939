package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// A Duration is a time.Duration that is written as 45s, 1h30m or 7d. A bare number is seconds.
type Duration time.Duration

const day = 24 * time.Hour

// Std returns d as a time.Duration.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// ParseDuration reads a Duration: 45, 45s, 45 seconds, 1h30m, 1d12h, 2w.
func ParseDuration(text string) (Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if _, err := strconv.ParseFloat(rest, 64); err == nil && !AmbiguousNumber(rest) {
		rest += "s"
	}
	var total time.Duration
	for {
		var number, unit string
		number, rest = cutWhile(rest, func(r rune) bool { return isDigit(r) || r == '.' })
		unit, rest = cutWhile(rest, unicode.IsLetter)
		part, ok := multiply(number, unit)
		if total += part; !ok || total < 0 {
			return 0, fmt.Errorf("%q is not a duration; write one like 45s, 10m, 1h or 7d", text)
		}
		if rest == "" {
			return Duration(total), nil
		}
	}
}

var ambiguousNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`) })

// AmbiguousNumber reports a number such as 12.000, which is twelve in one country and twelve thousand in another.
func AmbiguousNumber(text string) bool { return ambiguousNumber().MatchString(text) }

// cutWhile returns the run that text starts with, and what follows it after any spaces.
func cutWhile(text string, within func(rune) bool) (run, rest string) {
	rest = strings.TrimLeftFunc(text, within)
	return text[:len(text)-len(rest)], strings.TrimSpace(rest)
}

func multiply(number, unit string) (time.Duration, bool) {
	var times time.Duration = 1
	switch unit {
	case "sec", "secs", "second", "seconds", "min", "mins", "minute", "minutes", "hr", "hrs", "hour", "hours":
		unit = unit[:1]
	case "d", "day", "days":
		unit, times = "h", 24
	case "w", "week", "weeks":
		unit, times = "h", 7*24
	case "":
		return 0, false
	}
	d, err := time.ParseDuration(number + unit)
	return d * times, err == nil && d <= math.MaxInt64/times
}

func (d Duration) String() string {
	if d > 0 && d.Std()%day == 0 {
		return fmt.Sprintf("%dd", d.Std()/day)
	}
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}
