package report

import (
	"math/big"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/meter"
)

// grid is a table as the packet shows it, rounded for people.
type grid struct {
	Header, Total []gridCell
	Rows          [][]gridCell
}

type gridCell struct {
	Text    string
	Numeric bool
}

var headingWords = strings.NewReplacer("_usd", "", "_", " ", "gpu", "GPU", "slo", "SLO", "req_", "request ")

func gridOf(t *table) (g grid) {
	for _, c := range t.columns {
		heading := headingWords.Replace(c.name)
		g.Header = append(g.Header, gridCell{strings.ToUpper(heading[:1]) + heading[1:], c.kind == numbers})
	}
	for _, row := range t.rows {
		g.Rows = append(g.Rows, gridRow(t, row))
	}
	if t.total != nil && len(t.rows) > 1 {
		g.Total = gridRow(t, t.total)
		g.Total[0].Text = "Total"
	}
	return g
}

func gridRow(t *table, row []cell) []gridCell {
	cells := make([]gridCell, len(row))
	named := slices.Index(t.header(), "number") // in a table of breaches, each row's figures are in the unit of the number that it names
	for i, c := range t.columns {
		switch {
		case i == named:
			cells[i].Text = cardTexts[finance.Number(row[i])].title
		case c.kind != numbers && row[i] != null:
			cells[i].Text = sheet.Printable(string(row[i]))
		case named >= 0:
			cells[i] = gridCell{readable(string(row[named]), row[i]), c.kind == numbers}
		default:
			cells[i] = gridCell{readable(c.name, row[i]), c.kind == numbers}
		}
	}
	return cells
}

// readable rounds a number in decimal, and gives it the unit that its column's name implies.
func readable(column string, c cell) string {
	n, ok := new(big.Rat).SetString(string(c))
	switch {
	case !ok:
		return "–"
	case strings.HasSuffix(column, "_usd"):
		return readableDollars(n)
	case strings.HasSuffix(column, "_days"):
		return grouped(n, 1) + " d"
	case column == "share" || column == string(finance.SpendToBudget) || finance.Number(column).HasFloor():
		return strings.TrimSuffix(grouped(n.Mul(n, big.NewRat(100, 1)), 2), "0") + "%"
	case n.IsInt() || n.Cmp(big.NewRat(100, 1)) >= 0:
		return grouped(n, 0)
	}
	return grouped(n, 2)
}

func readableFloat(n finance.Number, value float64) string {
	return readable(string(n), decimal(meter.Some(value), 9))
}

// readableDollars shows cents, and three digits of an amount below a dollar.
func readableDollars(n *big.Rat) string {
	sign := ""
	if n.Sign() < 0 {
		sign, n = "−", n.Neg(n)
	}
	fraction, small := strings.CutPrefix(n.FloatString(9), "0.")
	if !small {
		return sign + "$" + grouped(n, 2)
	}
	zeros := len(fraction) - len(strings.TrimLeft(fraction, "0"))
	text := n.FloatString(min(zeros+3, 9))
	return sign + "$" + text[:max(len(strings.TrimRight(text, "0")), len("0.00"))]
}

// grouped rounds to so many places, with commas between thousands.
func grouped(n *big.Rat, places int) string {
	text, negative := strings.CutPrefix(n.FloatString(places), "-")
	digits, _, _ := strings.Cut(text, ".")
	whole, _ := new(big.Int).SetString(digits, 10)
	text = humanize.BigComma(whole) + text[len(digits):]
	if negative {
		return "−" + text
	}
	return text
}
