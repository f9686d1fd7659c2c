package imports

import (
	"math"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// commitments are a bill's reservations and savings plans, by id.
type commitments map[string]*commitment

// commitment is a reservation or a savings plan. Its purchases and its unused hours are deferred until the whole
// bill has been read, since only then is it known what share of it was used on GPUs.
type commitment struct {
	used     meter.USD          // the part that was used, on GPUs or anything else
	onGPUs   map[string]amounts // by GPU type
	deferred []deferredCharge
}

type deferredCharge struct {
	draft *draft
	line  fleetdata.BillLine
	amounts
}

// of returns the commitment with an id, or nil if the id is empty.
func (all commitments) of(id string) *commitment {
	if id != "" && all[id] == nil {
		all[id] = &commitment{onGPUs: map[string]amounts{}}
	}
	return all[id]
}

func (c *commitment) deferCharge(d *draft, line fleetdata.BillLine, isPurchase bool, charge amounts) {
	line.Kind, line.Purchase = fleetdata.Unused, fleetdata.Committed
	if isPurchase {
		line.Kind, charge.Effective = fleetdata.GPUTime, 0 // it is amortised into the hours that it covers
	}
	c.deferred = append(c.deferred, deferredCharge{d, line, charge})
}

// addDeferred adds the GPUs' share of each deferred charge to its statement, and returns the number of rows that
// had such a share. Unused money is turned into hours at the rate of the hours that were used.
func (all commitments) addDeferred() (rows int) {
	for _, c := range all {
		if c.used <= 0 || len(c.onGPUs) == 0 {
			continue
		}
		rows += len(c.deferred)
		for gpuType, use := range c.onGPUs {
			share := min(1, float64(use.Effective)/float64(c.used))
			for _, h := range c.deferred {
				h.line.GPUType = gpuType
				h.draft.add(h.line, amounts{
					GPUHours:  use.GPUHours * float64(h.Effective) / float64(c.used),
					Effective: shareOf(h.Effective, share),
					Billed:    shareOf(h.Billed, share),
				})
			}
		}
	}
	return rows
}

func shareOf(amount meter.USD, share float64) meter.USD {
	return amount - meter.USD(math.Round(float64(amount)*(1-share))) // written so that a share of 1 is exact
}
