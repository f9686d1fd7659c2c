package finance

import (
	"math"

	"github.com/sluice-gateway/sluice/meter"
)

// Scale multiplies an amount, to the nearest 10⁻⁹ dollar. A factor of 1 is exact
// at any size, and a product that is too large stops short of overflow.
func Scale(amount meter.USD, factor float64) meter.USD {
	const most = 9e18
	if factor == 1 {
		return amount
	}
	return meter.USD(max(-most, min(math.Round(float64(amount)*factor), most)))
}
