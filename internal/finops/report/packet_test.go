package report

import "testing"

func TestFiguresAreRoundedForReading(t *testing.T) {
	for _, tc := range []struct{ column, value, want string }{
		{"gpu_spend_usd", "2920000.005", "$2,920,000.01"},
		{"cost_per_task_usd", "0.000995025", "$0.000995"},
		{"cost_per_task_usd", "0.9999", "$1.00"},
		{"saving_usd", "-0.5", "−$0.50"},
		{"billed_usd", "0", "$0.00"},
		{"billed_usd", "", "–"},
		{"busy_fraction", "0.845455", "84.55%"},
		{"spend_to_budget", "1", "100.0%"},
		{"lead_time_p50_days", "2.25", "2.3 d"},
		{"change_gpus", "-0.256", "−0.26"},
		{"paid_gpu_hours", "1199999.7", "1,200,000"},
	} {
		if got := readable(tc.column, cell(tc.value)); got != tc.want {
			t.Errorf("%s of %q reads %q, want %q", tc.column, tc.value, got, tc.want)
		}
	}
}
