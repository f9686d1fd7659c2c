package gpu

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestLookup(t *testing.T) {
	names := map[string]string{
		"h100": "H100-SXM", "H100SXM5": "H100-SXM", "NVIDIA H100 80GB HBM3": "H100-SXM", "h100_pci-e": "H100-PCIe",
		"NVIDIA A100-SXM4-40GB": "A100-40GB", "a10080gb": "A100-80GB", "NVIDIA A100 80GB PCIe": "A100-80GB-PCIe",
		"Tesla V100-SXM2-32GB": "V100", "nvidia-l4": "L4", "NVIDIA L40S": "L40S", "AMD Instinct MI300X": "MI300X",
		"NVIDIA RTX PRO 6000 Blackwell Server Edition": "RTX-PRO-6000", "rtx_pro_6000": "RTX-PRO-6000", "RTXPRO6000": "RTX-PRO-6000",
		"NVIDIA B300 SXM6 AC": "B300", "NVIDIA GB200": "GB200", "NVIDIA GH200 480GB": "GH200", "NVIDIA GH200 144G HBM3e": "GH200-144GB",
		"NVIDIA H20": "H20", "NVIDIA H200 NVL": "H200", "NVIDIA A40": "A40",
		"A100": "", "NVIDIA RTX A1000": "", "NVIDIA RTX A4000": "", "NVIDIA RTX 6000 Ada Generation": "", "T400": "", "": "",
	}
	for _, name := range Names() {
		names[name] = name
	}
	for name, want := range names {
		if got, found := Lookup(name); got.Name != want || found != (want != "") {
			t.Errorf("Lookup(%q) = %v, %v; want %q", name, got, found, want)
		}
	}
}

const (
	node = `# HELP DCGM_FI_DEV_GPU_UTIL GPU utilization (in %).
# TYPE DCGM_FI_DEV_GPU_UTIL gauge
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-a",modelName="NVIDIA L4",Hostname="n1",namespace="prod",pod="big-x"} 99
DCGM_FI_DEV_GPU_UTIL{gpu="2",UUID="GPU-c",modelName="NVIDIA L4",Hostname="n1",namespace="",pod=""} 30
DCGM_FI_DEV_COMPUTE_PIDS{gpu="0",UUID="GPU-a} ERROR - FAILED TO CONVERT TO STRING
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="0",UUID="GPU-a",Hostname="n1",namespace="prod",pod="big-x"} 0.800000
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="1",UUID="GPU-b",Hostname="n1",namespace="prod",pod="big-x"} 0.400000
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="2",UUID="GPU-c",Hostname="n1"} 140737488355328.000000
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="3",UUID="GPU-d",Hostname="n1"} NaN
DCGM_FI_PROF_DRAM_ACTIVE{gpu="0",UUID="GPU-a",Hostname="n1"} 0.5
DCGM_FI_PROF_DRAM_ACTIVE{gpu="1",UUID="GPU-b",Hostname="n1"} 0.3
DCGM_FI_PROF_DRAM_ACTIVE{gpu="2",UUID="GPU-c",Hostname="n1"} N/A
`
	sliced = `DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-a"} 0
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-a",GPU_I_PROFILE="1g.10gb",GPU_I_ID="9"} 0
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="0",UUID="GPU-a",GPU_I_PROFILE="3g.40gb",GPU_I_ID="1",pod="a"} 1
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="0",UUID="GPU-a",GPU_I_PROFILE="1g.10gb",GPU_I_ID="7",pod="a"} 0.2
`
	shared = `DCGM_FI_DEV_GPU_UTIL{gpu="0",hostname="n1",pod="a",vgpu="0"} 20
DCGM_FI_DEV_GPU_UTIL{gpu="0",hostname="n1"} 70
DCGM_FI_DEV_GPU_UTIL{gpu="0",hostname="n1",pod="b",vgpu="1"} 50
`
	old       = "dcgm_fi_prof_gr_engine_active{gpu=\"0\", uuid=\"GPU-a\", pod_name=\"a\",pod_namespace=\"prod\"} 0.25\r\n"
	federated = `DCGM_FI_DEV_GPU_UTIL{gpu="0",Hostname="n1",pod="exporter",exported_pod="a"} 10 1700000000000
DCGM_FI_DEV_GPU_UTIL{gpu="0",Hostname="n2",pod="exporter",exported_pod="b"} 90 1700000000000
`
)

func TestSample(t *testing.T) {
	for name, c := range map[string]struct {
		page     string
		selector Selector
		count    float64
		want     string
	}{
		"by index":            {node, Selector{Indexes: []int{0, 1}}, 2, "0.60 by PROF_GR_ENGINE_ACTIVE, bandwidth 0.40 true"},
		"by pod":              {node, Selector{Pod: "big-*", Namespace: "prod"}, 2, "0.60 by PROF"},
		"blank profiling":     {node, Selector{Indexes: []int{2}}, 1, "0.30 by DEV_GPU_UTIL, bandwidth 0.00 false"},
		"no usable value":     {node, Selector{Indexes: []int{0, 3}}, 2, "GPU 3 (unnamed, host n1) has no usable"},
		"another namespace":   {node, Selector{Pod: "big-x", Namespace: "test"}, 2, "no device fits its gpu settings; the exporter has GPU 0 (NVIDIA L4, host n1, pod prod/big-x)"},
		"not told which":      {node, Selector{}, 2, "4 devices fit its gpu settings, but its count is 2"},
		"over several nodes":  {node, Selector{Pod: "big-x"}, 4, "the exporter shows 2 of them"},
		"a slice":             {sliced, Selector{MIGInstance: meter.Some(7)}, 0.14, "0.20 by PROF"},
		"slices by size":      {sliced, Selector{Pod: "a"}, 0.57, "0.80 by PROF"},
		"a slice's false 0":   {sliced, Selector{MIGInstance: meter.Some(9)}, 0.14, "has no usable"},
		"not told the slice":  {sliced, Selector{Indexes: []int{0}}, 0.14, "3 devices fit"},
		"time-sliced":         {shared, Selector{Pod: "a"}, 0.5, "0.70 by DEV_GPU_UTIL"},
		"repeated, once":      {shared, Selector{Host: "n1"}, 1, "0.70 by DEV_GPU_UTIL"},
		"old labels":          {old, Selector{Pod: "a", Namespace: "prod"}, 1, "0.25 by PROF"},
		"exported pod":        {federated, Selector{Pod: "b"}, 1, "0.90 by"},
		"by host":             {federated, Selector{Host: "n1"}, 1, "0.10 by"},
		"an index, two hosts": {federated, Selector{Indexes: []int{0}}, 1, "2 devices fit"},
	} {
		s, err := c.selector.Sample(Parse([]byte(c.page)), c.count)
		got := fmt.Sprintf("%.2f by %s, bandwidth %.2f %v; %s", s.Busy, s.Field, s.Bandwidth.Value, s.Bandwidth.Known, s.Doubt)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestScrapeSaysWhatIsWrong(t *testing.T) {
	server := &httptest.Server{Listener: proctest.Listen(t), Config: new(http.Server)}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, "vllm:num_requests_running{} 1\n")
	})
	server.Start()
	refuses := func(path, want string) {
		t.Helper()
		_, err := Scrape(t.Context(), NewClient(), server.URL+path+"?token=secret")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	refuses("/moved", "status 302")
	refuses("/", "shows no GPU")
	server.Close()
	refuses("/", "can't be read")
}

func FuzzParse(f *testing.F) {
	for _, page := range []string{node, sliced, shared, old, federated} {
		f.Add([]byte(page))
	}
	f.Fuzz(func(t *testing.T, page []byte) {
		if s, err := (Selector{}).Sample(Parse(page), 8); err == nil && !(s.Busy >= 0 && s.Busy < 1.0001) {
			t.Errorf("busy is %v", s.Busy)
		}
	})
}

func TestBothSetsOfNamesAreRead(t *testing.T) {
	const labels = `{gpu="0",UUID="GPU-a",modelName="NVIDIA H100 80GB HBM3",hostname="n1"} `
	for page, want := range map[string]string{
		"PROF_GR_ENGINE_UTIL_RATIO 0.8,PROF_DRAM_UTIL_RATIO 0.5,DEV_GPU_UTIL_RATIO 0.9": "0.80 by PROF_GR_ENGINE_UTIL_RATIO, bandwidth 0.50",
		"DEV_GPU_UTIL_RATIO 0.9":                 "0.90 by DEV_GPU_UTIL_RATIO, bandwidth 0.00",
		"DEV_GPU_UTIL 90,DEV_GPU_UTIL_RATIO 0.9": "0.90 by DEV_GPU_UTIL, bandwidth 0.00",

		"PROF_GR_ENGINE_UTIL_RATIO 1e308,PROF_DRAM_UTIL_RATIO NaN,DEV_GPU_UTIL_RATIO 0.4":             "0.40 by DEV_GPU_UTIL_RATIO, bandwidth 0.00",
		"PROF_GR_ENGINE_UTIL_RATIO +Inf,PROF_DRAM_UTIL_RATIO -1,DEV_GPU_UTIL 40,DEV_GPU_UTIL 1e308":   "0.40 by DEV_GPU_UTIL, bandwidth 0.00",
		"PROF_GR_ENGINE_ACTIVE 0.3,PROF_GR_ENGINE_UTIL_RATIO 140737488355328,DEV_GPU_UTIL 2147483632": "0.30 by PROF_GR_ENGINE_ACTIVE, bandwidth 0.00",
	} {
		var text string
		for sample := range strings.SplitSeq(page, ",") {
			text += "DCGM_FI_" + strings.Replace(sample, " ", labels, 1) + "\n"
		}
		s, err := Selector{}.Sample(Parse([]byte(text)), 1)
		if got := fmt.Sprintf("%.2f by %s, bandwidth %.2f", s.Busy, s.Field, s.Bandwidth.Value); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", page, got, err, want)
		}
	}
}
