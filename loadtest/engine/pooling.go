package engine

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/http"
	"slices"

	"github.com/sluice-gateway/sluice/loadtest/internal/prompt"
)

const (
	defaultDimensions = 32
	maxDimensions     = 8192
)

type embeddingRequest struct {
	common

	Input      inputs `json:"input"`
	Dimensions int    `json:"dimensions"`
	Encoding   string `json:"encoding_format"`
}

func (h *handlers) embed(w http.ResponseWriter, r *http.Request) error {
	req := embeddingRequest{Dimensions: defaultDimensions}
	if err := h.decode(w, r, nil, &req); err != nil {
		return err
	}
	if req.Dimensions < 1 || req.Dimensions > maxDimensions {
		return invalidf("dimensions must be from 1 to %d, got %d.", maxDimensions, req.Dimensions)
	}
	j, err := h.model.newJob(generation{common: req.common, prompts: req.Input, pooling: true})
	if err != nil {
		return err
	}
	return h.runner.serve(w, r, j, embeddingReply{j, req})
}

type embeddingReply struct {
	job *job
	req embeddingRequest
}

type embeddingList[Vector []float32 | []byte] struct {
	heading

	Data  []embedding[Vector] `json:"data"`
	Usage usage               `json:"usage"`
}

type embedding[Vector []float32 | []byte] struct {
	Index  int    `json:"index"`
	Object string `json:"object"`
	Vector Vector `json:"embedding"`
}

func (r embeddingReply) whole() any {
	if r.req.Encoding == "base64" {
		return listEmbeddings(r, littleEndian)
	}
	return listEmbeddings(r, func(vector []float32) []float32 { return vector })
}

func listEmbeddings[Vector []float32 | []byte](r embeddingReply, encode func([]float32) Vector) embeddingList[Vector] {
	tokens := r.job.counts().prompt
	list := embeddingList[Vector]{
		heading: heading{ID: "embd-" + r.job.id, Object: "list", Created: r.job.created, Model: r.job.model},
		Usage:   usage{PromptTokens: tokens, TotalTokens: tokens},
	}
	for i, text := range r.req.Input {
		list.Data = append(list.Data, embedding[Vector]{i, "embedding", encode(bagOfTokens(text, r.req.Dimensions))})
	}
	return list
}

func littleEndian(vector []float32) []byte {
	var packed []byte
	for _, x := range vector {
		packed = binary.LittleEndian.AppendUint32(packed, math.Float32bits(x))
	}
	return packed
}

// bagOfTokens returns a unit vector that is near those of texts with the same words.
func bagOfTokens(tokens []prompt.Token, dimensions int) []float32 {
	vector := make([]float32, dimensions)
	for _, token := range tokens {
		vector[token%prompt.Token(len(vector))]++
	}
	length := float32(math.Sqrt(float64(dot(vector, vector))))
	for i := range vector {
		vector[i] /= max(length, 1)
	}
	return vector
}

func dot(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

type rerankRequest struct {
	common

	Query     input    `json:"query"`
	Documents []string `json:"documents"`
	TopN      int      `json:"top_n"`
}

func (h *handlers) rerank(w http.ResponseWriter, r *http.Request) error {
	var req rerankRequest
	if err := h.decode(w, r, nil, &req); err != nil {
		return err
	}
	const dimensions = 1024
	query := bagOfTokens(req.Query, dimensions)
	g := generation{common: req.common, pooling: true}
	var ranking []rankedDocument
	for i, text := range req.Documents {
		tokens := prompt.Tokenize(text)
		g.prompts = append(g.prompts, slices.Concat(req.Query, tokens))
		ranked := rankedDocument{Index: i, Score: dot(query, bagOfTokens(tokens, dimensions))}
		ranked.Document.Text = text
		ranking = append(ranking, ranked)
	}
	slices.SortStableFunc(ranking, func(a, b rankedDocument) int { return cmp.Compare(b.Score, a.Score) })
	if req.TopN > 0 {
		ranking = ranking[:min(req.TopN, len(ranking))]
	}
	j, err := h.model.newJob(g)
	if err != nil {
		return err
	}
	return h.runner.serve(w, r, j, rerankReply{j, ranking})
}

type rankedDocument struct {
	Index    int `json:"index"`
	Document struct {
		Text string `json:"text"`
	} `json:"document"`
	Score float32 `json:"relevance_score"`
}

type rerankReply struct {
	job     *job
	ranking []rankedDocument
}

func (r rerankReply) whole() any {
	type total struct {
		TotalTokens int `json:"total_tokens"`
	}
	return struct {
		ID      string           `json:"id"`
		Model   string           `json:"model"`
		Usage   total            `json:"usage"`
		Results []rankedDocument `json:"results"`
	}{"rerank-" + r.job.id, r.job.model, total{r.job.counts().prompt}, r.ranking}
}
