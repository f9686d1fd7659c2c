package largeledger

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

const callInterval = 20 * time.Millisecond

// callTimes is how one caller fared, in milliseconds.
type callTimes struct {
	Made   int     `json:"made"`
	Failed int     `json:"failed"`
	P50    float64 `json:"p50_ms"`
	P99    float64 `json:"p99_ms"`
}

// callingWhile calls the gateway again and again until work returns.
func callingWhile(ctx context.Context, url string, work func() error) (callTimes, error) {
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	var calls callTimes
	var times []float64
	for tick := time.Tick(callInterval); ; {
		started := time.Now()
		calls.Made++
		if !answered(ctx, url) {
			calls.Failed++
		}
		times = append(times, time.Since(started).Seconds()*1000)
		select {
		case <-tick:
		case err := <-ended:
			slices.Sort(times)
			calls.P50, calls.P99 = times[len(times)/2], times[len(times)*99/100]
			return calls, err
		}
	}
}

func answered(ctx context.Context, url string) bool {
	const body = `{"model":"sim","max_tokens":4,"messages":[{"role":"user","content":"Hello"}]}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}
