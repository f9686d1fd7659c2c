package report

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// basis says how far a report's figures can be trusted: which definition of qualified they use, and how many
// tokens were unpriced or estimated.
type basis struct {
	versions string // of the definitions of qualified
	rollup.Sums
}

// readBasis reads the basis of a period. It reads the period's sums too if whole is nil.
func readBasis(ctx context.Context, reader *ledger.Reader, req Request, whole *rollup.Sums) (*basis, error) {
	versions, err := reader.DefinitionVersions(ctx, req.From, req.To)
	if err != nil {
		return nil, err
	}
	b := &basis{versions: strings.Join(versions, ", ")}
	if whole != nil {
		b.Sums = *whole
		return b, nil
	}
	return b, reader.EachGroup(ctx, rollup.Grouping{From: req.From, To: req.To, Only: req.Only}, func(all *rollup.Group) error {
		b.Add(all.Sums)
		return nil
	})
}

func (b *basis) tokens() int64       { return b.PromptTokens + b.OutputTokens }
func (b *basis) unknownCache() int64 { return b.PromptTokens - b.KnownPromptTokens }

func (b *basis) json() string {
	t, row := new(table), []cell{}
	for _, f := range []field{
		textField("definition_version", label(b.versions)),
		numberField(outcomeShare.name, outcomeShare.value(b.Sums)),
		numberField("unpriced_token_share", ratio(b.UnpricedTokens, b.tokens())),
		numberField("estimated_token_share", ratio(b.EstimatedTokens, b.tokens())),
		numberField("unknown_cache_token_share", ratio(b.unknownCache(), b.PromptTokens)),
	} {
		t.columns, row = append(t.columns, f.column), append(row, f.value)
	}
	return t.jsonObject(row)
}

func (b *basis) writeFooter(w io.Writer) {
	fmt.Fprintf(w, "\nDefinition of qualified: %s. Tasks with an outcome: %s.\n", sheet.Printable(b.versions), roughShare(b.TasksWithOutcome, b.Tasks))
	fmt.Fprintf(w, "Tokens unpriced: %s; estimated: %s; of unknown cache use: %s.\n",
		roughShare(b.UnpricedTokens, b.tokens()), roughShare(b.EstimatedTokens, b.tokens()), roughShare(b.unknownCache(), b.PromptTokens))
}

// roughShare writes a share as a percentage. It never shows a share above zero as 0%.
func roughShare(part, whole int64) cell {
	if whole == 0 {
		return "n/a"
	}
	share := percent(meter.Some(float64(part)/float64(whole)), 1)
	if share == "0%" && part > 0 {
		return "under 0.1%"
	}
	return share
}
