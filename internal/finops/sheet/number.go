package sheet

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/shopspring/decimal"
)

// DecimalMark is what stands before a number's fraction. Empty leaves it to the file.
type DecimalMark string

// The decimal marks.
const (
	Point DecimalMark = "point"
	Comma DecimalMark = "comma"
)

var (
	errNotNumber       = errors.New("is not a number")
	errAmbiguousNumber = errors.New("could be thousands or a fraction, and no other row settles it: give --decimal point or --decimal comma")
	errOtherCurrency   = errors.New("has the sign of a currency other than dollars: name the currency in a column of its own, or convert it")
)

const units = `us\$|usd|\$|gpu[- ]?hours?|gpus?|hours?|hrs?|h|minutes?|mins?`

var (
	unitAlone     = regexp.MustCompile(`(?i)^[(\[]?(` + units + `)[)\]]?$`)
	unit          = regexp.MustCompile(`(?i)^([-+( ]*)(?:us\$|usd|\$)|(?:` + units + `)([-) ]*)$`)
	otherCurrency = regexp.MustCompile(`[€£¥₹]|\b(EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY)\b`)
	dashForZero   = regexp.MustCompile(`^(\$\s*[-–]|[-–]\s*\$)$`) // in a spreadsheet's accounting format
	signs         = strings.NewReplacer("−", "-", "–", "-", "’", "'")

	// Indian lakhs are grouped in twos.
	withPoint = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?([eE][-+]?\d{1,2})?$`)
	withComma = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([. ']\d{3})+)?(,\d*)?([eE][-+]?\d{1,2})?$`)

	fromPoint = strings.NewReplacer(",", "", " ", "", "'", "")
	fromComma = strings.NewReplacer(".", "", " ", "", "'", "", ",", ".")
)

func parseNumber(text string, mark DecimalMark) (decimal.Decimal, error) {
	if mark == Point && isPlain(text) {
		if n, err := decimal.NewFromString(text); err == nil {
			return n, nil
		}
	}
	if otherCurrency.MatchString(text) {
		return decimal.Zero, errOtherCurrency
	}
	if dashForZero.MatchString(text) {
		return decimal.Zero, nil
	}
	point, byPoint := readNumber(text, withPoint, fromPoint)
	comma, byComma := readNumber(text, withComma, fromComma)
	switch {
	case !byPoint && !byComma:
		return decimal.Zero, errNotNumber
	case mark == "" && byPoint && byComma && !point.Equal(comma):
		return decimal.Zero, errAmbiguousNumber
	case byPoint && mark != Comma:
		return point, nil
	case byComma && mark != Point:
		return comma, nil
	}
	return decimal.Zero, fmt.Errorf("does not have the decimal %s that other rows have, or that --decimal gives", mark)
}

// markShownBy returns the only mark with which the text is a number, if there is just one.
func markShownBy(text string) DecimalMark {
	_, byPoint := readNumber(text, withPoint, fromPoint)
	_, byComma := readNumber(text, withComma, fromComma)
	switch {
	case byPoint && !byComma:
		return Point
	case byComma && !byPoint:
		return Comma
	case byPoint && strings.HasPrefix(text, "$") && strings.Contains(text, ","):
		return Point // nobody writes $1,200 for a dollar and twenty cents
	}
	return ""
}

// isPlain reports whether a number is written as a program would.
func isPlain(text string) bool {
	return strings.Trim(strings.TrimPrefix(text, "-"), "0123456789.") == ""
}

func readNumber(text string, form *regexp.Regexp, toPlain *strings.Replacer) (decimal.Decimal, bool) {
	digits, negative := cutSign(strings.Trim(unit.ReplaceAllString(signs.Replace(text), "$1$2"), " '"))
	if !form.MatchString(digits) {
		return decimal.Zero, false
	}
	n, err := decimal.NewFromString(toPlain.Replace(digits))
	if negative {
		n = n.Neg()
	}
	return n, err == nil
}

func cutSign(text string) (digits string, negative bool) {
	switch {
	case strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")"):
		return strings.TrimSpace(text[1 : len(text)-1]), true
	case strings.HasPrefix(text, "-"):
		return strings.TrimSpace(text[1:]), true
	case strings.HasSuffix(text, "-"):
		return strings.TrimSpace(text[:len(text)-1]), true
	}
	return strings.TrimPrefix(text, "+"), false
}
