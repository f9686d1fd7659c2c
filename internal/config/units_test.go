package config

import (
	"fmt"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0":      0,
		"250ms":  250 * time.Millisecond,
		"30 s":   30 * time.Second,
		"1h 30m": 90 * time.Minute,
		"90d":    90 * 24 * time.Hour,
		"1.5d":   36 * time.Hour,
		"1d12h":  36 * time.Hour,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"30":      "has no unit",
		"":        "is not a duration",
		"1,5s":    "is not a duration",
		"1 5s":    "is not a duration",
		"1d12":    "is not a duration",
		"-1s":     "is negative",
		"200000d": "is too long",
	} {
		_, err := ParseDuration(text)
		assertLines(t, fmt.Sprint(err), fmt.Sprintf("%q %s", text, want))
	}
}
