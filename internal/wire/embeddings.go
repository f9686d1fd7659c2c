package wire

import "github.com/sluice-gateway/sluice/internal/jsonscan"

// Embeddings is OpenAI's Embeddings API.
var Embeddings = &Dialect{
	Name: "embeddings", Path: "/v1/embeddings", Metered: true,
	prompt:   FieldInput,
	probe:    `"input":%s`,
	smallest: `"input":"Hi"`,
	readBody: readPlain, errorBody: (*Error).JSON,
}

// Rerank is the reranking API that the engines took from Jina and Cohere.
var Rerank = &Dialect{
	Name: "rerank", Path: "/v1/rerank", Metered: true,
	system: FieldQuery, prompt: FieldDocuments,
	probe:    `"query":"the","documents":[%s]`,
	smallest: `"query":"Hi","documents":["Hi"]`,
	readBody: readPlain, errorBody: (*Error).JSON,
}

// readPlain reads a reply that holds no generated text.
func readPlain(r *Reply, s *jsonscan.Scanner) (event Event) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "model":
			event.Model = s.Span()
		case "usage", "meta", "tokens":
			r.usage.read(s)
		case "input_tokens":
			r.usage.counts[inputTokens].read(s)
		default:
			if signalsError(members.Key, s) {
				event.Kind = EventError
			}
		}
	}
	return event
}

// ModelSpan finds the model's name in a JSON object that needs no other reading.
func ModelSpan(body []byte) jsonscan.Span {
	s := jsonscan.New(body)
	event := readPlain(new(Reply), &s)
	if s.End() != nil {
		return jsonscan.Span{}
	}
	return event.Model
}
