package report

import (
	"math"
	"strconv"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

// cell is a value as it is written. A report has no empty text, so the empty cell stands for null.
type cell string

const null cell = ""

func label(text string) cell { return cell(text) }

func count(n int64) cell { return cell(strconv.FormatInt(n, 10)) }

func money(amount meter.USD) cell { return cell(amount.String()) }

// ratio returns part ÷ whole to at most six decimal places, or null if whole is zero.
func ratio(part, whole int64) cell {
	if whole == 0 {
		return null
	}
	millionths := math.Round(float64(part) / float64(whole) * 1e6)
	return cell(strconv.FormatFloat(millionths/1e6, 'f', -1, 64))
}

// millis returns a mean in milliseconds, from a sum in microseconds and a count.
func millis(micros, n int64) cell {
	if n == 0 {
		return null
	}
	return ratio(micros/n, 1000)
}

// decimal rounds a number to at most so many decimal places.
func decimal(n meter.Opt[float64], places int) cell {
	if !n.Known {
		return null
	}
	scale := math.Pow10(places)
	rounded := math.Round(n.Value*scale) / scale
	if rounded == 0 {
		return "0" // and not -0
	}
	return cell(strconv.FormatFloat(rounded, 'f', -1, 64))
}

// quantity shows a sum of floats to six decimal places. A large sum gets fewer, since the rest would be rounding
// error.
func quantity(n float64, known bool) cell {
	places := 6
	if n >= 1e4 {
		places = max(0, 9-int(math.Log10(n)))
	}
	return decimal(meter.Opt[float64]{Value: n, Known: known}, places)
}

func quotient(part, whole float64) cell { return quantity(part/whole, whole > 0) }

func dollars(amount meter.USD, known bool) cell {
	if !known {
		return null
	}
	return money(amount)
}

// dollarsPer divides an amount, if it is known and there is something to divide by.
func dollarsPer(amount meter.USD, known bool, whole float64) cell {
	return dollars(finance.Scale(amount, 1/whole), known && whole > 0)
}

func knownMoney(amount meter.Opt[meter.USD]) cell {
	if !amount.Known {
		return null
	}
	return money(amount.Value)
}

func percent(share meter.Opt[float64], places int) cell {
	if !share.Known {
		return null
	}
	return decimal(meter.Some(share.Value*100), places) + "%"
}
