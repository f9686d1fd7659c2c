package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

// sizing works out which replicas had to run.
type sizing struct {
	utilisation float64
	minReplicas map[string]int // by model; a model that is left out needs one replica
}

// replicaPool is the replicas of one hour that could do each other's work.
type replicaPool struct {
	gpuType string
	models  []string
	load    float64   // the GPUs that its work takes at the target utilisation
	spare   []float64 // the sizes of the replicas that have not been counted, smallest first
	least   float64   // the size of its smallest replica

	replicas int
	gpus     float64
}

// needed returns an hour's demand by type: whole replicas for the work, and each model's minimum.
func (s sizing) needed(hour []fleetdata.ReplicaHour) map[string]float64 {
	pools := s.poolsOf(hour)
	kept := map[string]int{}
	for _, p := range pools {
		p.keepForLoad()
		for _, model := range p.models {
			kept[model] += p.replicas
		}
	}
	gpus := map[string]float64{}
	for _, p := range pools {
		var lacking int
		for _, model := range p.models {
			lacking = max(lacking, cmp.Or(s.minReplicas[model], 1)-kept[model])
		}
		for _, model := range p.models {
			kept[model] += lacking
		}
		p.keepSmallest(lacking)
		gpus[p.gpuType] += p.gpus
	}
	return gpus
}

// poolsOf puts first the pools that keep the most models in service with the fewest GPUs.
func (s sizing) poolsOf(hour []fleetdata.ReplicaHour) (pools []*replicaPool) {
	for _, h := range hour {
		if h.GPUs == 0 {
			continue
		}
		i := slices.IndexFunc(pools, func(p *replicaPool) bool { return p.gpuType == h.GPUType && slices.Equal(p.models, h.Models) })
		if i < 0 {
			i, pools = len(pools), append(pools, &replicaPool{gpuType: h.GPUType, models: h.Models})
		}
		pools[i].load += (h.Busy.Used + h.Worked.Used).Hours() * h.GPUs / s.utilisation
		pools[i].spare = append(pools[i].spare, h.GPUs)
	}
	for _, p := range pools {
		slices.Sort(p.spare)
		p.least = p.spare[0]
	}
	slices.SortStableFunc(pools, func(a, b *replicaPool) int {
		return cmp.Or(cmp.Compare(len(b.models), len(a.models)), cmp.Compare(a.least, b.least))
	})
	return pools
}

// keepForLoad keeps replicas until they can carry the load. Each time it takes the smallest one that can carry the
// rest, or else the largest.
func (p *replicaPool) keepForLoad() {
	left := func() float64 { return p.load*(1-1e-9) - p.gpus } // rounding must not call for a replica
	for left() > 0 && len(p.spare) > 0 {
		i, _ := slices.BinarySearch(p.spare, left())
		p.keep(min(i, len(p.spare)-1))
	}
	p.keepSmallest(int(math.Ceil(max(0, left()) / p.least)))
}

// keepSmallest keeps n more replicas, smallest first. If too few ran, it assumes more of the smallest size.
func (p *replicaPool) keepSmallest(n int) {
	for ; n > 0 && len(p.spare) > 0; n-- {
		p.keep(0)
	}
	p.replicas, p.gpus = p.replicas+n, p.gpus+float64(n)*p.least
}

func (p *replicaPool) keep(i int) {
	p.replicas, p.gpus = p.replicas+1, p.gpus+p.spare[i]
	p.spare = slices.Delete(p.spare, i, i+1)
}
