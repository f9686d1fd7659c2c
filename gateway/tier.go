package gateway

import (
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// tierToSend returns the service tier that the backend is to be asked for. A dear
// one that only chose the request's class here is not bought from a provider too.
func (x *exchange) tierToSend() (tier string, withheld bool) {
	tier = wire.ServiceTier(x.draft.request.Value(wire.FieldServiceTier).Bytes())
	if (tier == meter.PriorityTier || tier == meter.FastTier) && x.class.Name == "interactive" && len(x.header(headerClass)) == 0 {
		return "", true
	}
	return tier, false
}

func (x *exchange) sendTier(out *wire.Outgoing) {
	var withheld bool
	if x.prompt.SentTier, withheld = x.tierToSend(); withheld {
		out.Remove(wire.FieldServiceTier)
	}
}
