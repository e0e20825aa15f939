package config

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"45": 45 * time.Second, "1.1": 1100 * time.Millisecond, "1h 30m": 90 * time.Minute, "250ms": 250 * time.Millisecond,
		"1d12h": 36 * time.Hour, "2W": 14 * day, "90 days": 90 * day, "1µs": time.Microsecond, "0": 0,
	} {
		got, err := ParseDuration(text)
		if again, _ := ParseDuration(got.String()); err != nil || got.Std() != want || again != got {
			t.Errorf("%q gave %v, %v, and then %v", text, got, err, again)
		}
	}
	for _, text := range []string{"", "-5s", "5 5", "1h30", "NaN", "inf", "1,5s", "1.500", "3 months", "999999999d", "100000d100000d100000d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
