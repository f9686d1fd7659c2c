package gateway

import "github.com/sluice-gateway/sluice/internal/wire"

// checkAdapterFields refuses a request that chooses an adapter by a field which
// a backend would not be given. To drop the field would have the base model answer.
func (x *exchange) checkAdapterFields() *wire.Error {
	request := &x.draft.request
	if !request.HasInternals() {
		return nil
	}
	for _, backend := range x.asked.Entries() {
		if field := request.AdapterField(backend.PassFields); field != "" {
			return wire.BadRequest(wire.CodeInvalidRequest, field,
				"%q chooses an adapter past the gateway. Name the adapter as the model, or ask the operator to add the field to the backend's pass_fields.", field)
		}
	}
	return nil
}
