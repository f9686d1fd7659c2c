package engine

import "net/http"

type modelCard struct {
	ID            string `json:"id"`
	Object        string `json:"object"`
	Created       int64  `json:"created"`
	OwnedBy       string `json:"owned_by"`
	ContextLength int    `json:"max_model_len,omitempty"`
}

func (e *Engine) models(w http.ResponseWriter, _ *http.Request) error {
	card := modelCard{e.cfg.Model, "model", e.scheduler.snapshot().started.Unix(), "vllm", e.cfg.ContextLength}
	if e.cfg.TensorRT {
		card.OwnedBy, card.ContextLength = "tensorrt_llm", 0
	}
	writeJSON(w, http.StatusOK, struct {
		Object string      `json:"object"`
		Data   []modelCard `json:"data"`
	}{"list", []modelCard{card}})
	return nil
}

func (e *Engine) health(w http.ResponseWriter, _ *http.Request) error {
	if e.faults.takeForHealthCheck() || e.scheduler.snapshot().closed {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	return nil
}

func (e *Engine) version(w http.ResponseWriter, _ *http.Request) error {
	version := "0.10.2"
	if e.cfg.TensorRT {
		version = "1.2.0"
	}
	writeJSON(w, http.StatusOK, struct {
		Version string `json:"version"`
	}{version + "+simulated"})
	return nil
}

func (e *Engine) getStats(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, e.Stats())
	return nil
}
