package money

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// A fixed-point number is an int64 that counts units of 10^-places. Money and
// milliseconds pass to and from text this way, so no float ever holds them.

const maxFixedLen = len("-9223372036.854775808")

var (
	errNotDecimal = errors.New("not a decimal number")
	errTooLarge   = errors.New("too large")
	errTooFine    = errors.New("too finely divided")
)

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// AppendFixed appends the shortest decimal text that is exactly units.
func AppendFixed(b []byte, units int64, places int) []byte {
	magnitude := uint64(units)
	if units < 0 {
		b, magnitude = append(b, '-'), -magnitude
	}
	one := powersOfTen[places]
	b = strconv.AppendUint(b, magnitude/one, 10)
	fraction := magnitude % one
	if fraction == 0 {
		return b
	}
	// Adding one keeps the fraction's leading zeros, and the point then
	// overwrites that digit.
	point := len(b)
	b = strconv.AppendUint(b, one+fraction, 10)
	b[point] = '.'
	for b[len(b)-1] == '0' {
		b = b[:len(b)-1]
	}
	return b
}

// parseExact is ParseFixed for a number that must not need rounding.
func parseExact(text string, places int) (int64, error) {
	units, exact, err := ParseFixed(text, places)
	if err == nil && !exact {
		return 0, errTooFine
	}
	return units, err
}

// ParseFixed reads decimal text, rounding halves away from zero.
func ParseFixed(text string, places int) (units int64, exact bool, err error) {
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	whole, text := cutDigits(text)
	var fraction string
	if rest, ok := strings.CutPrefix(text, "."); ok {
		fraction, text = cutDigits(rest)
	}
	exponent, ok := parseExponent(text)
	if !ok || len(whole)+len(fraction) == 0 {
		return 0, false, errNotDecimal
	}

	kept := len(whole) + exponent + places // digits worth a unit or more
	exact = true
	roundUp := false
	magnitude, largest := uint64(0), uint64(math.MaxInt64)
	if negative {
		largest++
	}
	for i := range max(kept, len(whole)+len(fraction)) {
		var digit uint64
		if i < len(whole) {
			digit = uint64(whole[i] - '0')
		} else if i-len(whole) < len(fraction) {
			digit = uint64(fraction[i-len(whole)] - '0')
		}
		switch {
		case i >= kept:
			exact = exact && digit == 0
			roundUp = roundUp || i == kept && digit >= 5
		case magnitude > (largest-digit)/10:
			return 0, false, errTooLarge
		default:
			magnitude = magnitude*10 + digit
		}
	}
	if roundUp {
		magnitude++
	}
	if magnitude > largest {
		return 0, false, errTooLarge
	}
	if negative {
		magnitude = -magnitude
	}
	return int64(magnitude), exact, nil
}

func cutDigits(text string) (digits, rest string) {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return text[:n], text[n:]
}

// parseExponent reads what follows a number's digits: nothing, or such as e-7.
func parseExponent(text string) (exponent int, ok bool) {
	if text == "" {
		return 0, true
	}
	if text[0] != 'e' && text[0] != 'E' {
		return 0, false
	}
	// Out of range, ParseInt gives the nearest int16, which is just as far
	// beyond any int64. It does not read on to the end, though.
	n, err := strconv.ParseInt(text[1:], 10, 16)
	_, rest := cutDigits(strings.TrimLeft(text[1:], "+-"))
	return int(n), rest == "" && !errors.Is(err, strconv.ErrSyntax)
}
