package imports

import "regexp"

// sizes are the GPUs in each size of a family of machines.
type sizes map[string]float64

type machineFamily struct {
	gpuType string
	sizes   sizes
}

// withSingleGPUSizes adds the common AWS sizes that a family does not list, each with one GPU.
func withSingleGPUSizes(several sizes) sizes {
	for _, size := range []string{"xlarge", "2xlarge", "4xlarge", "8xlarge", "16xlarge"} {
		if several[size] == 0 {
			several[size] = 1
		}
	}
	return several
}

var awsFamilies = map[string]machineFamily{
	"g3":        {"M60", sizes{"4xlarge": 1, "8xlarge": 2, "16xlarge": 4}},
	"g3s":       {"M60", sizes{"xlarge": 1}},
	"g4ad":      {"V520", withSingleGPUSizes(sizes{"8xlarge": 2, "16xlarge": 4})},
	"g4dn":      {"T4", withSingleGPUSizes(sizes{"12xlarge": 4, "metal": 8})},
	"g5":        {"A10G", withSingleGPUSizes(sizes{"12xlarge": 4, "24xlarge": 4, "48xlarge": 8})},
	"g5g":       {"T4G", withSingleGPUSizes(sizes{"16xlarge": 2, "metal": 2})},
	"g6":        {"L4", withSingleGPUSizes(sizes{"12xlarge": 4, "24xlarge": 4, "48xlarge": 8})},
	"g6e":       {"L40S", withSingleGPUSizes(sizes{"12xlarge": 4, "24xlarge": 4, "48xlarge": 8})},
	"g6f":       {"L4", sizes{"large": 0.125, "xlarge": 0.125, "2xlarge": 0.25, "4xlarge": 0.5}},
	"g7":        {"RTX-PRO-4500", withSingleGPUSizes(sizes{"12xlarge": 2, "24xlarge": 4, "48xlarge": 8, "metal": 8})},
	"g7e":       {"RTX-PRO-6000", withSingleGPUSizes(sizes{"12xlarge": 2, "24xlarge": 4, "48xlarge": 8})},
	"gr6":       {"L4", sizes{"4xlarge": 1, "8xlarge": 1}},
	"gr6f":      {"L4", sizes{"4xlarge": 0.5}},
	"p2":        {"K80", sizes{"xlarge": 1, "8xlarge": 8, "16xlarge": 16}},
	"p3":        {"V100", sizes{"2xlarge": 1, "8xlarge": 4, "16xlarge": 8}},
	"p3dn":      {"V100", sizes{"24xlarge": 8}},
	"p4d":       {"A100-40GB", sizes{"24xlarge": 8}},
	"p4de":      {"A100-80GB", sizes{"24xlarge": 8}},
	"p5":        {"H100-SXM", sizes{"4xlarge": 1, "48xlarge": 8}},
	"p5e":       {"H200", sizes{"48xlarge": 8}},
	"p5en":      {"H200", sizes{"48xlarge": 8}},
	"p6-b200":   {"B200", sizes{"48xlarge": 8}},
	"p6-b300":   {"B300", sizes{"48xlarge": 8}},
	"p6e-gb200": {"GB200", sizes{"36xlarge": 4}},
}

// azureFamilies go by series, chip and version, and their sizes by cores. The
// letters between those vary from meter to meter, and never change the GPUs.
var azureFamilies = map[string]machineFamily{
	"nc v2":               {"P100", sizes{"6": 1, "12": 2, "24": 4}},
	"nc v3":               {"V100", sizes{"6": 1, "12": 2, "24": 4}},
	"nc t4 v3":            {"T4", sizes{"4": 1, "8": 1, "16": 1, "64": 4}},
	"nc a100 v4":          {"A100-80GB", sizes{"24": 1, "48": 2, "96": 4}},
	"nc h100 v5":          {"H100-NVL", sizes{"40": 1, "80": 2}},
	"nc rtxpro6000bse v6": {"RTX-PRO-6000", sizes{"36": 0.25, "72": 0.5, "144": 1, "288": 2}},
	"ncc h100 v5":         {"H100-NVL", sizes{"40": 1}},
	"nd v2":               {"V100", sizes{"40": 8}},
	"nd v4":               {"A100-40GB", sizes{"96": 8}},
	"nd a100 v4":          {"A100-40GB", sizes{"96": 8}},
	"ndm v4":              {"A100-80GB", sizes{"96": 8}},
	"ndm a100 v4":         {"A100-80GB", sizes{"96": 8}},
	"nd h100 v5":          {"H100-SXM", sizes{"96": 8}},
	"nd h200 v5":          {"H200", sizes{"96": 8}},
	"nd mi300x v5":        {"MI300X", sizes{"96": 8}},
	"nd gb200 v6":         {"GB200", sizes{"128": 4}},
	"nd gb300 v6":         {"GB300", sizes{"128": 4}},
	"ng v620 v1":          {"V620", sizes{"8": 0.25, "16": 0.5, "32": 1}},
	"nv v3":               {"M60", sizes{"12": 1, "24": 2, "48": 4}},
	"nv v4":               {"MI25", sizes{"4": 0.125, "8": 0.25, "16": 0.5, "32": 1}},
	"nv a10 v5":           {"A10", sizes{"6": 1.0 / 6, "12": 1.0 / 3, "18": 0.5, "36": 1, "72": 2}},
	"nv v710 v5":          {"V710", sizes{"4": 1.0 / 6, "8": 1.0 / 3, "12": 0.5, "24": 1, "28": 1}},
}

// googleFamilies are for bills that count a whole machine's hours, as a reseller's may.
var googleFamilies = map[string]machineFamily{
	"a2-highgpu":  {"A100-40GB", sizes{"1g": 1, "2g": 2, "4g": 4, "8g": 8}},
	"a2-megagpu":  {"A100-40GB", sizes{"16g": 16}},
	"a2-ultragpu": {"A100-80GB", sizes{"1g": 1, "2g": 2, "4g": 4, "8g": 8}},
	"a3-edgegpu":  {"H100-SXM", sizes{"8g": 8}},
	"a3-highgpu":  {"H100-SXM", sizes{"1g": 1, "2g": 2, "4g": 4, "8g": 8}},
	"a3-megagpu":  {"H100-SXM", sizes{"8g": 8}},
	"a3-ultragpu": {"H200", sizes{"8g": 8}},
	"a4-highgpu":  {"B200", sizes{"8g": 8}},
	"a4x-highgpu": {"GB200", sizes{"4g": 4}},
	"g2-standard": {"L4", sizes{"4": 1, "8": 1, "12": 1, "16": 1, "24": 2, "32": 1, "48": 4, "96": 8}},
	"g4-standard": {"RTX-PRO-6000", sizes{"48": 1, "96": 2, "192": 4, "384": 8}},
}

// googleHosts are the machines whose cores and memory come only with GPUs. A2 has either A100.
var googleHosts = map[string]string{
	"a2": "", "a3": "H100-SXM", "a3plus": "H100-SXM", "a3mega": "H100-SXM", "a3ultra": "H200", "a4": "B200", "a4x": "GB200",
	"g2": "L4", "g4": "RTX-PRO-6000",
}

type accelerator struct {
	name    *regexp.Regexp
	gpuType string
}

func named(pattern, gpuType string) accelerator {
	return accelerator{regexp.MustCompile(`(?:\b|\dx)(?:` + pattern + `)\b`), gpuType}
}

// accelerators are tried in order. Oracle numbers its older generations.
var accelerators = []accelerator{
	named(`gb300`, "GB300"),
	named(`gb200`, "GB200"),
	named(`gh200`, "GH200"),
	named(`b300`, "B300"),
	named(`b200`, "B200"),
	named(`h200`, "H200"),
	named(`h100[- ]pcie`, "H100-PCIe"),
	named(`h100[- ]nvl`, "H100-NVL"),
	named(`h100t?`, "H100-SXM"),
	named(`h20`, "H20"),
	named(`rtx\W?pro\W?6000|rtx 6000 96 ?gb`, "RTX-PRO-6000"),
	named(`rtx\W?pro\W?4500`, "RTX-PRO-4500"),
	named(`a100\W+(?:sxm4?\W+)?(?:80 ?gi?b?|v2)|nc a100 v4`, "A100-80GB"),
	named(`a100|gpu4|gpu - e3`, "A100-40GB"),
	named(`a40`, "A40"),
	named(`a30`, "A30"),
	named(`l40s`, "L40S"),
	named(`l40`, "L40"),
	named(`l4`, "L4"),
	named(`a10g`, "A10G"),
	named(`a10`, "A10"),
	named(`t4`, "T4"),
	named(`v100|gpu3|gpu standard - v2`, "V100"),
	named(`p100|gpu2|gpu standard - x7`, "P100"),
	named(`p4`, "P4"),
	named(`mi300x`, "MI300X"),
	named(`mi325x`, "MI325X"),
	named(`mi355x`, "MI355X"),
}
