package meter

import (
	"errors"
	"fmt"
)

// USD is an exact amount of money in units of 10⁻⁹ dollar.
type USD int64

const usdPlaces = 9

// ParseUSD reads a number of dollars such as 0.27 or 2.7e-1. It never rounds:
// an amount finer than 10⁻⁹ dollar is an error, and so is a negative one.
func ParseUSD(text string) (USD, error) {
	units, exact, err := parseFixed(text, usdPlaces)
	switch {
	case errors.Is(err, errNotDecimal):
		return 0, fmt.Errorf("%q is %w; write dollars like 0.27", text, err)
	case err != nil:
		return 0, fmt.Errorf("%q is %w", text, err)
	case units < 0:
		return 0, fmt.Errorf("%q is negative", text)
	case !exact:
		return 0, fmt.Errorf("%q has too many digits: an amount has at most %d decimal places", text, usdPlaces)
	}
	return USD(units), nil
}

// String returns the amount in dollars, with no exponent or trailing zeros.
func (u USD) String() string {
	var buf [maxFixedLen]byte
	return string(appendFixed(buf[:0], int64(u), usdPlaces))
}

// MarshalJSON writes the amount as an exact decimal number.
func (u USD) MarshalJSON() ([]byte, error) {
	return appendFixed(nil, int64(u), usdPlaces), nil
}

// UnmarshalJSON reads what MarshalJSON writes. Unlike [ParseUSD] it takes a
// negative amount, which a saving can be.
func (u *USD) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	units, err := parseExact(string(data), usdPlaces)
	if err != nil {
		return fmt.Errorf("amount %s is %w", data, err)
	}
	*u = USD(units)
	return nil
}
