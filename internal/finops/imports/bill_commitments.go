package imports

import (
	"math"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// commitments are a bill's reservations and savings plans, by id.
type commitments map[string]*commitment

// commitment holds back its purchases and its unused hours until the whole
// bill has shown what share of it went on GPUs.
type commitment struct {
	used   meter.USD          // on anything
	onGPUs map[string]amounts // by GPU type
	held   []heldCharge
}

type heldCharge struct {
	draft *draft
	line  ledger.BillLine
	amounts
}

// of returns nil for a row that belongs to no commitment.
func (all commitments) of(id string) *commitment {
	if id != "" && all[id] == nil {
		all[id] = &commitment{onGPUs: map[string]amounts{}}
	}
	return all[id]
}

func (c *commitment) hold(d *draft, line ledger.BillLine, isPurchase bool, charge amounts) {
	line.Kind, line.Purchase = ledger.Unused, ledger.Committed
	if isPurchase {
		line.Kind, charge.Effective = ledger.GPUTime, 0 // it is amortised into the hours that it covers
	}
	c.held = append(c.held, heldCharge{d, line, charge})
}

// settle adds the GPUs' share of each held charge, and counts the rows that had one.
// Unused money becomes hours at the rate of the hours that were used.
func (all commitments) settle() (rows int) {
	for _, c := range all {
		if c.used <= 0 || len(c.onGPUs) == 0 {
			continue
		}
		rows += len(c.held)
		for gpuType, use := range c.onGPUs {
			share := min(1, float64(use.Effective)/float64(c.used))
			for _, h := range c.held {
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
	return amount - meter.USD(math.Round(float64(amount)*(1-share))) // exact for the whole
}
