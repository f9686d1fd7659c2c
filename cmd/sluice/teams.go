package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// printTeams prints the teams that have limits or a budget, if any do.
func printTeams(w io.Writer, teams []status.Team) {
	teams = slices.DeleteFunc(slices.Clone(teams), func(t status.Team) bool { return t.Budget == nil && t.Limits == status.Limits{} })
	if len(teams) == 0 {
		return
	}
	fmt.Fprintln(w, "\nteams' limits in use, and budgets")
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  team\trequests a minute\ttokens a minute\topen\tbudget")
	for _, t := range teams {
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s%s\n", t.Name,
			describeLimit(t.Limits.RequestsPerMinute), describeLimit(t.Limits.TokensPerMinute), describeLimit(t.Limits.Concurrency), describeBudget(t.Budget),
			describeSharing(t.Sharing))
	}
	table.Flush()
}

func describeSharing(sharing status.Sharing) string {
	switch sharing {
	case status.Alone:
		return "; REDIS IS DOWN, so this gateway allows its share"
	case status.Refusing:
		return "; REDIS IS DOWN, so requests are refused"
	}
	return ""
}

func describeLimit(l *status.Limit) string {
	if l == nil {
		return "-"
	}
	return fmt.Sprintf("%d/%d", l.Limit-l.Remaining, l.Limit)
}

func describeBudget(b *status.Budget) string {
	if b == nil {
		return "-"
	}
	text := fmt.Sprintf("$%s of $%s a %s", b.Spent, b.USD, b.Per)
	if b.Held > 0 {
		text += fmt.Sprintf(", $%s held", b.Held)
	}
	switch {
	case b.Remaining > 0:
		text += "; resets at "
	case b.WhenSpent == string(config.SpentDownshift):
		text += "; SPENT, downshifting until "
	default:
		text += "; SPENT, refusing until "
	}
	text += b.Resets.Format(time.RFC3339)
	if !b.Counted {
		text += "; EARLIER SPENDING IS NOT COUNTED YET"
	}
	return text
}
