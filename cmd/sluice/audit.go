package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

type auditCommand struct {
	Kind   string      `help:"Only this kind: ${kinds}."`
	By     string      `placeholder:"NAME" help:"Only changes by this admin token; sluice stands for the gateway itself."`
	Model  string      `help:"Only entries that apply to this model."`
	Team   string      `help:"Only entries that apply to this team."`
	Class  string      `help:"Only entries that apply to this class."`
	Period periodFlags `embed:""`
	Limit  int         `default:"100" placeholder:"N" help:"Only the newest N; 0 for all (100)."`
	Format string      `enum:"table,json" default:"table" help:"table, or json for JSON Lines."`
	Ledger ledgerFlags `embed:""`
}

func (a *auditCommand) Run(ctx context.Context, env environment) error {
	if a.Limit < 0 {
		return usageError{errors.New("--limit can't be negative")}
	}
	client, done, err := a.Ledger.open(ctx, env.clock)
	if err != nil {
		return err
	}
	defer done()
	log, err := a.read(ctx, client)
	switch {
	case err != nil:
		return err
	case a.Format == "json":
		err = printLines(bufio.NewWriter(env.out), log.Data)
	case len(log.Data) == 0:
		fmt.Fprintln(env.log, "The audit log has no such entries.")
	default:
		err = printEntries(env.out, log)
	}
	if log.Next != "" {
		fmt.Fprintln(env.log, "There are older entries. --limit 0 prints them all.")
	}
	return err
}

// read fetches pages of the log until it has enough entries, and returns them as one page.
func (a *auditCommand) read(ctx context.Context, client *admin.Client) (admin.AuditPage, error) {
	var entries []json.RawMessage
	for cursor := ""; ; {
		limit := sqldb.MaxPageSize
		if a.Limit > 0 {
			limit = min(limit, a.Limit-len(entries))
		}
		page, err := client.Audit(ctx, url.Values{
			"kind": {a.Kind}, "by": {a.By}, "model": {a.Model}, "team": {a.Team}, "class": {a.Class},
			"from": {a.Period.From}, "to": {a.Period.To}, "cursor": {cursor}, "limit": {strconv.Itoa(limit)},
		})
		entries, cursor = append(entries, page.Data...), page.Next
		if err != nil || cursor == "" || len(entries) == a.Limit {
			page.Data = entries
			return page, err
		}
	}
}

func printEntries(w io.Writer, log admin.AuditPage) error {
	zone, err := time.LoadLocation(log.Timezone)
	if err != nil {
		return fmt.Errorf("read the gateway's time zone: %w", err)
	}
	inZone := audit.TimesIn(zone)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "time\tkind\tby\twhat")
	for _, text := range log.Data {
		var e audit.Entry
		if err := json.Unmarshal(text, &e); err != nil {
			return fmt.Errorf("read an entry of the audit log: %w", err)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", inZone(e.Time), e.Kind, audit.OneLine(e.By), e.WithTimes(inZone).Summary())
	}
	return table.Flush()
}
