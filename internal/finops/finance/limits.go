package finance

// Number is a figure of the scorecard, by the name of its column.
type Number string

// The six numbers. Lead time has two columns.
const (
	BusyFraction   Number = "busy_fraction"
	CostPerTask    Number = "cost_per_task_usd"
	SLOAttainment  Number = "slo_attainment"
	CommitCoverage Number = "commit_coverage"
	LeadTimeP50    Number = "lead_time_p50_days"
	LeadTimeP90    Number = "lead_time_p90_days"
	SpendToBudget  Number = "spend_to_budget"
)

// Numbers lists them in the order of the columns.
var Numbers = []Number{BusyFraction, CostPerTask, SLOAttainment, CommitCoverage, LeadTimeP50, LeadTimeP90, SpendToBudget}

// HasFloor reports whether the number is in breach below its threshold, and not above.
func (n Number) HasFloor() bool {
	return n == BusyFraction || n == SLOAttainment || n == CommitCoverage
}

// Limit is a number's threshold, with what is to be done at a breach and by whom.
type Limit struct {
	Threshold float64 `json:"threshold"`
	Action    string  `json:"action"`
	Owner     string  `json:"owner"`
}

// Breaches reports whether a value of the number is on the wrong side of a limit.
func (n Number) Breaches(value float64, l Limit) bool {
	if n.HasFloor() {
		return value < l.Threshold
	}
	return value > l.Threshold
}
