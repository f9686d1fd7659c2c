package engine

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestDCGMFollowsTheWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Config{GPUs: 2, StepTime: 100 * time.Millisecond, PrefillRate: 1e12, ContextTime: 1})
		defer e.Close()
		shows := func(field, value string) {
			t.Helper()
			page := httptest.NewRecorder()
			e.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/dcgm/metrics", nil))
			gpus := 0
			for line := range strings.Lines(page.Body.String()) {
				if strings.HasPrefix(line, "DCGM_FI_"+field) && strings.Contains(line, "} "+value) {
					gpus++
				}
			}
			if gpus != 2 {
				t.Errorf("want %s of %q on both GPUs:\n%s", field, value, page.Body)
			}
		}
		complete(t.Context(), e, `"max_tokens":10`)
		time.Sleep(3 * time.Second)
		shows("DEV_GPU_UTIL", "25\n")
		shows("PROF_GR_ENGINE_ACTIVE", "0.250")
		shows("PROF_DRAM_ACTIVE", "0.200")
		time.Sleep(time.Second)
		shows("PROF_GR_ENGINE_ACTIVE", "0\n")
	})
}
