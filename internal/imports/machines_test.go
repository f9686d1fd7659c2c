package imports

import "testing"

func TestRecognise(t *testing.T) {
	for naming, want := range map[string]machine{
		"$98.32 per On Demand Linux p5.48xlarge Instance Hour":           {"H100-SXM", 8},
		"USE1-SpotUsage:g6e.12xlarge":                                    {"L40S", 4},
		"Virtual Machines NCads A100 v4 Series - NC48ads A100 v4 - East": {"A100-80GB", 2},
		`{"InstanceType": "Standard_ND96isr_H100_v5"}`:                   {"H100-SXM", 8},
		"Nvidia Tesla A100 80GB GPU running in Americas":                 {"A100-80GB", 1},
		"Nvidia L4 GPU attached to Spot Preemptible VMs":                 {"L4", 1},
		"G2 Instance Core running in Americas":                           {"L4", 0},
		"Compute - GPU - A10":                                            {"A10", 1},

		"$0.00 for 4750 Mbps per g5.4xlarge instance-hour (or partial hour)": {},
		"$0.0116 per On Demand Linux t4g.micro Instance Hour":                {},
		"Premium SSD Managed Disks - P4 LRS":                                 {},
	} {
		if got, found := new(BillOptions).recognise(naming); got != want || found != (want != machine{}) {
			t.Errorf("%s: got %v, want %v", naming, got, want)
		}
	}
}
