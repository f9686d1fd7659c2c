package console

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
)

// null is shown for a value that is not known. Such a value is never shown as 0.
const null = "–"

// unit is how a column's values are written for people. Downloads keep them exact.
type unit uint8

const (
	word   unit = iota
	prose       // text that may wrap
	code        // an id or a pattern
	moment      // a time, shown in the gateway's zone
	count
	tokens
	amount // such as hours or GPUs
	dollars
	percent
	millis
	days
	factor
)

func (u unit) isNumber() bool { return u >= count }

func (u unit) class() string {
	switch {
	case u.isNumber():
		return "number"
	case u == prose:
		return "prose"
	case u == code:
		return "code"
	}
	return ""
}

func (u unit) format(v value) string {
	switch {
	case v == "":
		return null
	case !u.isNumber():
		return sheet.Printable(string(v))
	}
	return u.formatNumber(v.number())
}

func (u unit) formatNumber(n float64) string {
	if n < 0 {
		return "−" + u.formatNumber(-n)
	}
	switch u {
	case tokens:
		return abbreviated(n)
	case amount:
		return significant(n, 3)
	case dollars:
		return money(n)
	case percent:
		return percentage(n)
	case millis:
		return duration(n)
	case days:
		return significant(n, 2) + " d"
	case factor:
		return significant(n, 2) + "×"
	}
	return grouped(n)
}

func grouped(n float64) string { return humanize.Comma(int64(math.Round(n))) }

// significant rounds to a number of significant digits, but never rounds the whole part.
func significant(n float64, digits int) string {
	if n == 0 || n >= math.Pow10(digits-1) {
		return grouped(n)
	}
	text := strconv.FormatFloat(n, 'f', digits-1-int(math.Floor(math.Log10(n))), 64)
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

func abbreviated(n float64) string {
	for i, suffix := range []string{"T", "B", "M"} {
		if size := math.Pow10(12 - 3*i); n >= size {
			return significant(n/size, 3) + suffix
		}
	}
	return grouped(n)
}

func money(n float64) string {
	switch {
	case n >= 999.995 || n == 0:
		return "$" + grouped(n)
	case n >= 0.1:
		return fmt.Sprintf("$%.2f", n)
	}
	return "$" + significant(n, 3)
}

// exactDollars keeps every digit, and shows at least the cents.
func exactDollars(v value) string {
	if size, negative := strings.CutPrefix(string(v), "-"); negative {
		return "−" + exactDollars(value(size))
	}
	whole, fraction, _ := strings.Cut(string(v), ".")
	return "$" + whole + "." + fraction + "00"[min(len(fraction), 2):]
}

// percentage writes a share. It shows 0% and 100% only for exactly none and all.
func percentage(n float64) string {
	switch {
	case n == 0 || n >= 1:
		return grouped(100*n) + "%"
	case n > 0.9999:
		return ">99.99%"
	case n > 0.99:
		return significant(100*n, 4) + "%"
	case n < 0.001:
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", 100*n)
}

func duration(ms float64) string {
	switch {
	case ms >= 120_000:
		return significant(ms/60_000, 2) + " min"
	case ms >= 999.5:
		return significant(ms/1000, 3) + " s"
	}
	return significant(ms, 2) + " ms"
}

// sentence turns an error message into a sentence, with a capital and a full stop.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
