package admin_test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
)

func TestAnOrderEndsAloneAndOnlyIfItIsTheOneThatIsMeant(t *testing.T) {
	f := startSharedFleet(t)
	var given status.Degraded
	if err := json.Unmarshal([]byte(f.want("op", "PUT /api/v1/degrade", `{"model":"sim","level":"off"}`, 200)), &given); err != nil {
		t.Fatal(err)
	}
	end := func(since time.Time) string {
		return "DELETE /api/v1/degrade?model=sim&reason=over&since=" + url.QueryEscape(since.Format(time.RFC3339Nano))
	}
	since := given.Orders[0].Since
	f.want("op", end(since.Add(-time.Nanosecond)), "", 409)
	f.want("op", "DELETE /api/v1/degrade?model=sim&since=noon", "", 400)
	f.want("op", "DELETE /api/v1/degrade?model=sim&taem=hidden", "", 400)
	f.want("op", "DELETE /api/v1/degrade", "", 400)
	f.want("op", "DELETE /api/v1/degrade?model=none", "", 404)
	f.want("op", end(since), "", 200)
	f.want("op", end(since), "", 404)
	if log := f.want("op", "GET /api/v1/audit?limit=1", "", 200); !strings.Contains(log, `"reason":"over"`) || !strings.Contains(log, "set sim to off was ended") {
		t.Errorf("the audit log has %s", log)
	}
	if orders := f.Restart().Status().Models[1].Orders; len(orders) != 1 || orders[0].Team != "hidden" {
		t.Errorf("after a restart the orders are %v, want only the team's", orders)
	}
}

func TestATeamEndsOnlyItsOwnOrders(t *testing.T) {
	f := startSharedFleet(t)
	const order, end = `{"model":"sim","team":"red","level":"shed"}`, "DELETE /api/v1/degrade?model=sim&team=red"
	f.want("red", "PUT /api/v1/degrade", order, 200)
	if reply := f.want("red", end, "", 200); strings.Contains(reply, "hidden") {
		t.Errorf("the reply shows another team: %s", reply)
	}
	f.want("op", "PUT /api/v1/degrade", order, 200)
	f.want("red", end, "", 403)
}
