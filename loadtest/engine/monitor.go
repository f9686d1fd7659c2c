package engine

import "net/http"

// monitor serves the routes that describe an engine: its model, version, health and metrics.
type monitor struct {
	cfg       Config
	scheduler *scheduler
	faults    *faults
	window    deviceWindow
}

type modelCard struct {
	ID            string `json:"id"`
	Object        string `json:"object"`
	Created       int64  `json:"created"`
	OwnedBy       string `json:"owned_by"`
	ContextLength int    `json:"max_model_len,omitempty"`
}

func (m *monitor) models(w http.ResponseWriter, _ *http.Request) error {
	card := modelCard{m.cfg.Model, "model", m.scheduler.snapshot().started.Unix(), "vllm", m.cfg.ContextLength}
	if m.cfg.TensorRT {
		card.OwnedBy, card.ContextLength = "tensorrt_llm", 0
	}
	writeJSON(w, http.StatusOK, struct {
		Object string      `json:"object"`
		Data   []modelCard `json:"data"`
	}{"list", []modelCard{card}})
	return nil
}

func (m *monitor) health(w http.ResponseWriter, _ *http.Request) error {
	if m.faults.takeForHealthCheck() || m.scheduler.snapshot().closed {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	return nil
}

func (m *monitor) version(w http.ResponseWriter, _ *http.Request) error {
	version := "0.10.2"
	if m.cfg.TensorRT {
		version = "1.2.0"
	}
	writeJSON(w, http.StatusOK, struct {
		Version string `json:"version"`
	}{version + "+simulated"})
	return nil
}
