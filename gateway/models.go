package gateway

import (
	"net/url"

	"github.com/sluice-gateway/sluice/internal/wire"
)

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

func card(r *request, name string) modelCard {
	return modelCard{ID: name, Object: "model", Created: r.cfg.loaded.Unix(), OwnedBy: "sluice"}
}

// listModels lists the names that the caller may send, aliases included.
func listModels(r *request) *wire.Error {
	cards := []modelCard{}
	for _, m := range r.cfg.Models {
		if r.caller.MayUseModel(m.Name) {
			cards = append(cards, card(r, m.Name))
			for _, alias := range m.Aliases {
				cards = append(cards, card(r, alias))
			}
		}
	}
	r.sendJSON(struct {
		Object string      `json:"object"`
		Data   []modelCard `json:"data"`
	}{"list", cards})
	return nil
}

// showModel describes one model. A slash in its name may come escaped or not.
func showModel(r *request, name string) *wire.Error {
	if unescaped, err := url.PathUnescape(name); err == nil {
		name = unescaped
	}
	if _, err := r.allowedModel(name); err != nil {
		return err
	}
	r.sendJSON(card(r, name))
	return nil
}
