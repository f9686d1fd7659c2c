package demo

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
)

func TestAnswersCanEndByThemselves(t *testing.T) {
	s := new(environment)
	defer s.stopEngines()
	if err := s.startEngines(); err != nil {
		t.Fatal(err)
	}
	for model, url := range map[string]string{"simulated-32b": s.Big[0], "simulated-8b": s.Small[0]} {
		chat := fmt.Sprintf(`{"model":%q,"max_tokens":%d,"messages":[{"role":"user","content":"Hi"}]}`, model, answerTokens+1)
		response, err := http.Post(url+"/v1/chat/completions", "application/json", strings.NewReader(chat))
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || !strings.Contains(string(body), `"finish_reason":"stop"`) {
			t.Errorf("%s answered %s, %v", model, body, err)
		}
	}
}

func TestTheDemoRunsOnTheClockThatItIsGiven(t *testing.T) {
	place := config.Overrides{Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0"}
	future := clock.StartingAt(time.Date(2041, time.March, 14, 0, 30, 0, 0, time.UTC))
	var out, log strings.Builder
	err := Run(t.Context(), Options{Clock: future, Place: place, History: time.Hour, Duration: time.Millisecond}, &out, &log)
	if err != nil || !strings.Contains(log.String(), "Generating history from 13 March 2041") {
		t.Errorf("got %v, after %q", err, &log)
	}
}

func TestATakenAddressIsReportedBeforeAnyHistory(t *testing.T) {
	taken := proctest.Listen(t).Addr().String()
	for flag, place := range map[string]config.Overrides{
		"--listen":       {Listen: taken, AdminListen: "127.0.0.1:0"},
		"--admin-listen": {Listen: "127.0.0.1:0", AdminListen: taken},
	} {
		var said strings.Builder
		err := Run(t.Context(), Options{Place: place, History: time.Hour}, &said, &said)
		if err == nil || !strings.Contains(err.Error(), taken) || !strings.Contains(err.Error(), flag) || said.Len() > 0 {
			t.Errorf("%s: got %v, after %q", flag, err, &said)
		}
	}
}
