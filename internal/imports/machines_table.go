package imports

import "regexp"

type awsFamily struct {
	gpuType string
	gpus    map[string]float64 // by size; any other has one
}

var awsFamilies = map[string]awsFamily{
	"g3":      {"M60", map[string]float64{"8xlarge": 2, "16xlarge": 4}},
	"g3s":     {"M60", nil},
	"g4ad":    {"V520", map[string]float64{"8xlarge": 2, "16xlarge": 4}},
	"g4dn":    {"T4", map[string]float64{"12xlarge": 4, "metal": 8}},
	"g5":      {"A10G", map[string]float64{"12xlarge": 4, "24xlarge": 4, "48xlarge": 8}},
	"g5g":     {"T4G", map[string]float64{"16xlarge": 2, "metal": 2}},
	"g6":      {"L4", map[string]float64{"12xlarge": 4, "24xlarge": 4, "48xlarge": 8}},
	"g6e":     {"L40S", map[string]float64{"12xlarge": 4, "24xlarge": 4, "48xlarge": 8}},
	"gr6":     {"L4", nil},
	"p2":      {"K80", map[string]float64{"8xlarge": 8, "16xlarge": 16}},
	"p3":      {"V100", map[string]float64{"8xlarge": 4, "16xlarge": 8}},
	"p3dn":    {"V100", map[string]float64{"24xlarge": 8}},
	"p4d":     {"A100-40GB", map[string]float64{"24xlarge": 8}},
	"p4de":    {"A100-80GB", map[string]float64{"24xlarge": 8}},
	"p5":      {"H100-SXM", map[string]float64{"48xlarge": 8}},
	"p5e":     {"H200", map[string]float64{"48xlarge": 8}},
	"p5en":    {"H200", map[string]float64{"48xlarge": 8}},
	"p6-b200": {"B200", map[string]float64{"48xlarge": 8}},
}

// azureSizes are folded: Standard_NC24ads_A100_v4 is nc24adsa100v4.
var azureSizes = map[string]machine{
	"nc6sv3": {"V100", 1}, "nc12sv3": {"V100", 2}, "nc24sv3": {"V100", 4}, "nc24rsv3": {"V100", 4}, "nd40rsv2": {"V100", 8},

	"nc4ast4v3": {"T4", 1}, "nc8ast4v3": {"T4", 1}, "nc16ast4v3": {"T4", 1}, "nc64ast4v3": {"T4", 4},

	"nv6adsa10v5": {"A10", 1.0 / 6}, "nv12adsa10v5": {"A10", 1.0 / 3}, "nv18adsa10v5": {"A10", 0.5},
	"nv36adsa10v5": {"A10", 1}, "nv36admsa10v5": {"A10", 1}, "nv72adsa10v5": {"A10", 2},

	"nc24adsa100v4": {"A100-80GB", 1}, "nc48adsa100v4": {"A100-80GB", 2}, "nc96adsa100v4": {"A100-80GB", 4},
	"nd96asrv4": {"A100-40GB", 8}, "nd96asra100v4": {"A100-40GB", 8}, "nd96amsra100v4": {"A100-80GB", 8},

	"nc40adsh100v5": {"H100-NVL", 1}, "nc80adish100v5": {"H100-NVL", 2},
	"nd96isrh100v5": {"H100-SXM", 8}, "nd96isrh200v5": {"H200", 8}, "nd96isrmi300xv5": {"MI300X", 8},
}

// googleHosts are the machines whose cores and memory come only with GPUs. A2 has either A100.
var googleHosts = map[string]string{"a2": "", "a3": "H100-SXM", "a3plus": "H100-SXM", "a3ultra": "H200", "a4": "B200", "g2": "L4"}

type accelerator struct {
	name    *regexp.Regexp
	gpuType string
}

func named(pattern, gpuType string) accelerator {
	return accelerator{regexp.MustCompile(`\b(?:` + pattern + `)\b`), gpuType}
}

// accelerators are tried in order. Oracle numbers its older generations.
var accelerators = []accelerator{
	named(`b200`, "B200"),
	named(`h200`, "H200"),
	named(`h100[- ]pcie`, "H100-PCIe"),
	named(`h100[- ]nvl`, "H100-NVL"),
	named(`h100t?`, "H100-SXM"),
	named(`a100\W+(?:80 ?gb|v2)`, "A100-80GB"),
	named(`a100|gpu4|gpu - e3`, "A100-40GB"),
	named(`l40s`, "L40S"),
	named(`l4`, "L4"),
	named(`a10g`, "A10G"),
	named(`a10`, "A10"),
	named(`t4`, "T4"),
	named(`v100|gpu3`, "V100"),
	named(`p100|gpu2`, "P100"),
	named(`p4`, "P4"),
	named(`mi300x`, "MI300X"),
}
