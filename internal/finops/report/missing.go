package report

import "strings"

// input is something that a figure needs, with advice on how to supply it.
type input struct{ name, remedy string }

var (
	gpuCostInput   = input{"gpu_spend_usd", "import a bill, or give each backend a gpu with usd_per_hour"}
	paidInput      = input{"paid_gpu_hours", "import a bill, or give each backend a gpu"}
	committedInput = input{"committed_gpu_hours", "import a bill, or facts with this column"}
	busyInput      = input{"busy_gpu_hours", "run the gateway in front of backends that have a gpu, or import facts"}
	serviceInput   = input{"hours_in_service", "no replica was in service, and no bill covers the time"}
	bandwidthInput = input{"bandwidth_samples", "give each gpu a known type, a cost, and a dcgm-exporter that serves DCGM_FI_PROF_DRAM_ACTIVE"}
	cacheInput     = input{"cache_use", "no call's cache use was known; sluice check --probe says why"}
	streamInput    = input{"streamed_calls", "only streamed calls have a TTFT and a TBT"}
	answersInput   = input{"answers", "no call was answered"}
	priceInput     = input{"price", "give each model a price"}
	tasksInput     = input{"qualified_tasks", "no task that has ended was qualified, and no facts give any"}
	taskCostInput  = input{"task_costs", "no qualified task ran on GPUs with a bill or a price, or at a provider with a price"}
	minutesInput   = input{"req_minutes", "no call had a latency objective, and no facts give both req_minutes and good_req_minutes"}
	releasesInput  = input{"releases", "import a list of releases"}
	budgetInput    = input{"budget", "set fleet.budget"}
)

// missing is the inputs that a row lacks.
type missing []input

// unless notes an input as missing unless has is true.
func (m *missing) unless(has bool, in input) {
	if !has {
		*m = append(*m, in)
	}
}

func (m missing) field() field {
	names := make([]string, len(m))
	for i, in := range m {
		names[i] = in.name
	}
	return textField("missing", cell(strings.Join(names, " ")))
}

func (m missing) annex() annex {
	t := &table{columns: []column{{"input", texts}, {"remedy", texts}}}
	for _, in := range m {
		t.rows = append(t.rows, []cell{label(in.name), label(in.remedy)})
	}
	return annex{"missing", t}
}

// busySource says where busy hours came from.
func busySource(busy, estimated float64) field {
	source := null
	switch {
	case busy == 0:
	case estimated == 0:
		source = "measured"
	case estimated < busy*(1-1e-9):
		source = "partly estimated"
	default:
		source = "estimated"
	}
	return textField("busy_source", source)
}
