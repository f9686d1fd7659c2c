package wire

import (
	"fmt"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// SmallestRequest returns the least work that a model can be asked for on the API.
func (a *API) SmallestRequest(model jsonscan.Value, stream bool) []byte {
	members := `"messages":[{"role":"user","content":"Hi"}],"max_tokens":1`
	switch a {
	case Completions:
		members = `"prompt":"Hi","max_tokens":1`
	case Responses:
		members = `"input":"Hi","max_output_tokens":16,"store":false` // the API allows no fewer
	case Embeddings:
		members = `"input":"Hi"`
	case Rerank:
		members = `"query":"Hi","documents":["Hi"]`
	}
	if stream && a.Generates {
		members += `,"stream":true`
	}
	return fmt.Appendf(nil, `{"model":%s,%s}`, model, members)
}
