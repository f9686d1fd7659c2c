package gateway

import (
	"encoding/json"
	"net/url"

	"github.com/sluice-gateway/sluice/internal/wire"
)

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

func (x *exchange) card(name string) modelCard {
	return modelCard{ID: name, Object: "model", Created: x.cfg.loaded.Unix(), OwnedBy: "sluice"}
}

// listModels lists the names that the caller may send, aliases included.
func (x *exchange) listModels() *wire.Error {
	cards := []modelCard{}
	for _, m := range x.cfg.Models {
		if x.caller.MayUseModel(m.Name) {
			cards = append(cards, x.card(m.Name))
			for _, alias := range m.Aliases {
				cards = append(cards, x.card(alias))
			}
		}
	}
	x.sendJSON(struct {
		Object string      `json:"object"`
		Data   []modelCard `json:"data"`
	}{"list", cards})
	return nil
}

// showModel describes one model. A slash in its name may come escaped or not.
func (x *exchange) showModel(name string) *wire.Error {
	if unescaped, err := url.PathUnescape(name); err == nil {
		name = unescaped
	}
	if _, err := x.modelNamed(name); err != nil {
		return err
	}
	x.sendJSON(x.card(name))
	return nil
}

func (x *exchange) sendJSON(value any) {
	x.http.SetContentType("application/json")
	_ = json.NewEncoder(x.http).Encode(value) // plain structs, into memory
}
