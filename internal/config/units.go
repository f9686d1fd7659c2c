package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	bareNumber  = regexp.MustCompile(`^[\d._]+$`)
	spacedUnit  = regexp.MustCompile(` *([a-zµ]+) *`)
	leadingDays = regexp.MustCompile(`^([\d.]+)d(\d.*)?$`)
	sizeForm    = regexp.MustCompile(`^\d+(\.\d+)? ?[A-Za-z]+$`)
)

// ParseDuration reads a duration that is not negative, in the forms of
// [time.ParseDuration] or starting with days of 24 hours: 250ms, 90d, 1d12h.
func ParseDuration(s string) (time.Duration, error) {
	d, err := parseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%q %w", s, err)
	}
	return d, nil
}

func parseDuration(s string) (time.Duration, error) {
	const remedy = "write it like 250ms, 30s, 5m, 2h or 90d"
	s = spacedUnit.ReplaceAllString(strings.TrimSpace(s), "$1")
	if s != "0" && bareNumber.MatchString(s) {
		return 0, errors.New("has no unit; " + remedy)
	}
	days, rest := "0", s
	if m := leadingDays.FindStringSubmatch(s); m != nil {
		days, rest = m[1], "0s"+m[2]
	}
	// Reading the days as hours leaves their fractions to package time.
	asHours, daysErr := time.ParseDuration(days + "h")
	d, restErr := time.ParseDuration(rest)
	switch {
	case daysErr != nil || restErr != nil:
		return 0, errors.New("is not a duration; " + remedy)
	case d < 0:
		return 0, errors.New("is negative; " + remedy)
	case asHours > (math.MaxInt64-d)/24:
		return 0, errors.New("is too long; keep it under 290 years")
	}
	return 24*asHours + d, nil
}

func parseSize(s string) (int, error) {
	const remedy = "write it like 512KiB, 32MiB or 1GB"
	if bareNumber.MatchString(s) {
		return 0, errors.New("has no unit; " + remedy)
	}
	// The form is checked first because ParseBytes would read 1,5MB as 15MB.
	n, err := humanize.ParseBytes(s)
	if !sizeForm.MatchString(s) || err != nil || n == 0 || n > math.MaxInt {
		return 0, errors.New("is not a size above zero; " + remedy)
	}
	return int(n), nil
}

// parseShare reads a fraction, or a percentage with its sign.
func parseShare(s string) (float64, error) {
	number, percent := strings.CutSuffix(s, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err != nil || !(share >= 0 && share <= 1) {
		return 0, errors.New("is not a share from 0 to 1; write it like 0.05 or 5%")
	}
	return share, nil
}

func parseWeight(s string) (float64, error) {
	weight, err := strconv.ParseFloat(s, 64)
	if err != nil || !(weight >= 0.001 && weight <= 1e6) {
		return 0, errors.New("is not a number from 0.001 to 1000000; write one such as 2 or 0.5")
	}
	return weight, nil
}
