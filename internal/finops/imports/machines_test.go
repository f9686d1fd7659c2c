package imports

import "testing"

func TestMachinesAreFoundAsCloudsSpellThem(t *testing.T) {
	for description, want := range map[string]machine{
		"$98.32 per On Demand Linux p5.48xlarge Instance Hour":     {"H100-SXM", 8},
		"$0.00 per Capacity Block Linux p5en.48xlarge Instance Hr": {"H200", 8},
		"$2 per Windows g5.xlarge Instance Hour, License Included": {"A10G", 1},
		"USE1-SpotUsage:g6e.12xlarge":                              {"L40S", 4},
		"USE1-Host:ml.g7e.12xlarge":                                {"RTX-PRO-6000", 2},
		"BoxUsage:g7.48xlarge":                                     {"RTX-PRO-4500", 8},
		"BoxUsage:g6f.large":                                       {"L4", 0.125},
		"BoxUsage:gr6f.4xlarge":                                    {"L4", 0.5},
		"BoxUsage:p6-b300.48xlarge":                                {"B300", 8},
		"BoxUsage:p6e-gb200.36xlarge":                              {"GB200", 4},
		"u-p6e-gb200x72":                                           {"GB200", 72},

		"Virtual Machines NCads A100 v4 Series - NC48ads A100 v4 - East": {"A100-80GB", 2},
		`{"InstanceType": "Standard_ND96isr_H100_v5"}`:                   {"H100-SXM", 8},
		"ND96isrH100v5 Low Priority":                                     {"H100-SXM", 8},
		"ND96isrfH200v5":                                                 {"H200", 8},
		"ND96isrMI300Xv5":                                                {"MI300X", 8},
		"ND96asr v4":                                                     {"A100-40GB", 8},
		"ND96amsr A100 v4 Spot":                                          {"A100-80GB", 8},
		"ND128isrNDRGB200v6":                                             {"GB200", 4},
		"Standard_ND128isrG5_GB300_v6":                                   {"GB300", 4},
		"NCC40adsH100v5":                                                 {"H100-NVL", 1},
		"NC64asT4 v3":                                                    {"T4", 4},
		"NC24rs v3":                                                      {"V100", 4},
		"NC72lds_xl_RTXPRO6000BSE_v6":                                    {"RTX-PRO-6000", 0.5},
		"NV18adsA10v5":                                                   {"A10", 0.5},
		"NV12ads V710 v5":                                                {"V710", 0.5},

		"Nvidia Tesla A100 80GB GPU running in Americas":   {"A100-80GB", 1},
		"Nvidia L4 GPU attached to Spot Preemptible VMs":   {"L4", 1},
		"A4 Nvidia B200 (1 gpu slice) running in Americas": {"B200", 1},
		"H200 141GB GPU running in Belgium":                {"H200", 1},
		"RTX 6000 96GB running in Oregon":                  {"RTX-PRO-6000", 1},
		"G2 Instance Core running in Americas":             {"L4", 0},
		"A3Ultra Instance Ram running in Americas":         {"H200", 0},

		"a4-highgpu-8g NVIDIA B200": {"B200", 8},
		"a2-ultragpu-2g":            {"A100-80GB", 2},
		"g2-standard-48":            {"L4", 4},
		"Nvidia H100 80GB GPU running in Iowa on a3-highgpu-8g": {"H100-SXM", 1},
		"BM.GPU.H100.8": {"H100-SXM", 8},
		"VM.GPU.A10.2":  {"A10", 2},

		"Compute - GPU - A10":                    {"A10", 1},
		"OCI - Compute - GPU - GB200":            {"GB200", 1},
		"Compute - Bare Metal GPU Standard - X7": {"P100", 1},
		"8x NVIDIA H100 SXM":                     {"H100-SXM", 8},
		"NVIDIA GH200":                           {"GH200", 1},
		"NVIDIA H20 GPU":                         {"H20", 1},
		"NVIDIA A40 x4":                          {"A40", 4},
	} {
		if got := new(BillOptions).interpret(rowText{description: description, unit: "Hours"}); got != (meaning{want, gpuUse}) {
			t.Errorf("%s: got %v, want %v", description, got, want)
		}
	}
}

func TestWhatARowChargesFor(t *testing.T) {
	for text, want := range map[rowText]rowKind{
		{description: "$0.00 for 4750 Mbps per g5.4xlarge instance-hour (or partial hour)"}: gpuFee,
		{description: "USW2-Reservation:p5.48xlarge"}:                                       gpuFee,
		{description: "$0.27 per hour for EMR g5.12xlarge"}:                                 gpuFee,
		{description: "USW2-UnusedBox:p5.48xlarge"}:                                         gpuUnused,
		{description: "H100", unit: "GPU Hours"}:                                            gpuUse,
		{description: "Z1", unit: "GPU Hours"}:                                              maybeGPUs,
		{description: "NC999adsH100v5 GPU"}:                                                 maybeGPUs,
		{description: "Virtual Machines NDsr Z1 v9 Series"}:                                 maybeGPUs,
		{description: "AWS Marketplace hourly software usage|us-east-1|g5.xlarge"}:          licence,
		{description: "96 vCPU VM License", details: "Standard_ND96isr_H100_v5"}:            licence,
		{description: "BoxUsage:g5.xlarge", details: `{"x_LicenseModel":"BYOL"}`}:           gpuUse,
		{description: "Virtual machine", details: `{"GpuCount": 2}`}:                        maybeGPUs,
		{description: "Requests", details: "ND7XQ2PZAY97K4GQ"}:                              notForGPUs,
		{description: "4 vCPU VM License"}:                                                  notForGPUs,
		{description: "$0.0116 per On Demand Linux t4g.micro Instance Hour"}:                notForGPUs,
		{description: "Premium SSD Managed Disks - P4 LRS"}:                                 notForGPUs,
		{description: "Standard - A2 OCPU"}:                                                 notForGPUs,
		{description: "Provisioned throughput", details: "B92307"}:                          notForGPUs,
	} {
		if got := new(BillOptions).interpret(text).kind; got != want {
			t.Errorf("%+v is of the kind %d, want %d", text, got, want)
		}
	}
}
