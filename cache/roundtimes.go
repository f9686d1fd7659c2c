package cache

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// timestamp matches a time of day with any offset from UTC, or else a whole number.
var timestamp = regexp.MustCompile(`(\d+):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?:([ \x{A0}\x{202F}]?)([AaPp])([Mm]\b|\.[Mm]\.))?( ?[+-]\d\d:\d\d)?|(?:UTC|GMT) ?[+-]\d+:\d\d|\d+(?:\.\d+)?`)

// roundTimes rounds down each time of day in a line, on its own clock, and each
// Unix time. The step must divide a day.
func roundTimes(line string, step time.Duration) string {
	if strings.ContainsRune(line, utf8.RuneError) {
		return line // it may stand for half a surrogate pair, which could not be written back
	}
	seconds := int64(step / time.Second)
	return timestamp.ReplaceAllStringFunc(line, func(match string) string {
		if parts := timestamp.FindStringSubmatch(match); parts[1] != "" {
			return roundClock(parts, seconds)
		}
		return roundUnix(match, seconds)
	})
}

func roundClock(parts []string, step int64) string {
	hours, minutes, seconds, space, half, suffix, offset := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6], parts[7]
	hour, minute, second := number(hours), number(minutes), number(seconds)
	if len(hours) > 2 || hour > 23 || minute > 59 || second > 60 || half != "" && (hour < 1 || hour > 12) {
		return parts[0]
	}
	if half != "" {
		hour %= 12
		if strings.EqualFold(half, "p") {
			hour += 12
		}
	}
	at := (hour*60+minute)*60 + min(second, 59)
	at -= at % step
	if seconds == "" {
		at -= at % lcm(step, 60) // it must be a time that can be written without seconds
	}
	hour = at / 3600
	if half != "" {
		if hour < 12 {
			half = strings.NewReplacer("P", "A", "p", "a").Replace(half)
		}
		hour = (hour+11)%12 + 1
	}
	// Always two digits, or 9:59 and 10:00 would round to two spellings of one time.
	text := fmt.Sprintf("%02d:%02d", hour, at/60%60)
	if seconds != "" {
		text += fmt.Sprintf(":%02d", at%60)
	}
	return text + space + half + suffix + offset
}

// roundUnix rounds a number of seconds or milliseconds that falls in the years 2017 to 2039.
func roundUnix(text string, step int64) string {
	const earliest, latest = 1_500_000_000, 2_200_000_000
	whole, _, _ := strings.Cut(text, ".")
	n := number(whole)
	for _, unit := range [...]int64{1, 1000} {
		if n/unit >= earliest && n/unit < latest {
			return strconv.FormatInt(n-n%(step*unit), 10)
		}
	}
	return text
}

// number parses digits, and returns 0 if there are none.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func lcm(a, b int64) int64 {
	multiple := a
	for multiple%b != 0 {
		multiple += a
	}
	return multiple
}
