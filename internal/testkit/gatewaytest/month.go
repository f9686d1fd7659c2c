package gatewaytest

import (
	"fmt"
	"os"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
)

// longestRun is more than a package's tests take on a busy machine, and leaves
// them that long again within go test's limit.
const longestRun = 5 * time.Minute

// AvoidMonthEnd waits for the next month in a zone if this one is about to end.
// Budgets start again then, which would fail a test that counts what was spent.
func AvoidMonthEnd(zone *time.Location) {
	_, end := calendar.Month(time.Now().In(zone))
	if left := time.Until(end); left < longestRun {
		fmt.Fprintf(os.Stderr, "waiting %v for the month to end in %v\n", left.Round(time.Second), zone)
		time.Sleep(left)
	}
}
