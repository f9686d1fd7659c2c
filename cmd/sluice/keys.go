package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

type keysCommand struct {
	Create createKeyCommand `cmd:"" help:"Make a key for a team, and print it this once."`
	List   listKeysCommand  `cmd:"" default:"withargs" help:"List the keys, the configuration's too, without their secrets."`
	Revoke revokeKeyCommand `cmd:"" help:"Stop a key from working, for good."`
}

type createKeyCommand struct {
	Team    string     `required:"" placeholder:"T" help:"The team that the key calls as."`
	Name    string     `help:"What records call the key (its id)."`
	Expires string     `placeholder:"WHEN" help:"A length of time such as 90d, a date, or an RFC 3339 time (never)."`
	Format  string     `enum:"text,json" default:"text" help:"text prints the secret alone; json all about the key."`
	Gateway adminFlags `embed:""`
}

func (k *createKeyCommand) Run(ctx context.Context, env environment) error {
	client := k.Gateway.client()
	defer client.Close()
	key, err := client.CreateKey(ctx, admin.KeyRequest{Team: k.Team, Name: k.Name, Expires: k.Expires})
	if err != nil {
		return err
	}
	if k.Format == "json" {
		return json.NewEncoder(env.out).Encode(key)
	}
	expiry := "does not expire"
	if !key.Expires.IsZero() {
		expiry = "expires at " + key.Expires.Format(time.RFC3339)
	}
	fmt.Fprintf(env.log, "Made the key %s for team %s. It %s. Keep it now: it can't be shown again.\n", key.ID, key.Team, expiry)
	_, err = fmt.Fprintln(env.out, key.Secret)
	return err
}

type listKeysCommand struct {
	Team    string     `placeholder:"T" help:"Only this team's."`
	Format  string     `enum:"table,json" default:"table" help:"table or json."`
	Gateway adminFlags `embed:""`
}

func (l *listKeysCommand) Run(ctx context.Context, env environment) error {
	client := l.Gateway.client()
	defer client.Close()
	keys, err := client.Keys(ctx, l.Team)
	switch {
	case err != nil:
		return err
	case l.Format == "json":
		return json.NewEncoder(env.out).Encode(keys)
	case len(keys.Data) == 0:
		fmt.Fprintln(env.log, "There are no keys to list. sluice keys create --team T makes one.")
		return nil
	}
	return printKeys(env.out, keys.Data...)
}

func printKeys(w io.Writer, keys ...status.Key) error {
	when := func(t time.Time) string {
		if t.IsZero() {
			return "-"
		}
		return t.Format(time.RFC3339)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "id\tteam\tname\tsource\tstate\tcreated\texpires\trevoked")
	for _, k := range keys {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			k.ID, k.Team, printable(k.Name), k.Source, k.State, when(k.Created), when(k.Expires), when(k.Revoked))
	}
	return table.Flush()
}

type revokeKeyCommand struct {
	Key     string     `arg:"" help:"The key's id or name, as sluice keys list shows it, or a secret that sluice keys create made."`
	Reason  string     `placeholder:"TEXT" help:"Why, for the audit log."`
	Gateway adminFlags `embed:""`
}

func (r *revokeKeyCommand) Run(ctx context.Context, env environment) error {
	client := r.Gateway.client()
	defer client.Close()
	idOrName := r.Key
	if strings.HasPrefix(idOrName, policy.SecretPrefix) {
		idOrName = policy.KeyOf(idOrName).ID() // a secret must not travel in a URL
	}
	key, err := client.RevokeKey(ctx, idOrName, r.Reason)
	if err != nil {
		return err
	}
	return printKeys(env.out, key)
}
