package policy

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func second(n int) time.Time { return time.Unix(1_000_000+int64(n), 0) }

func TestTheNarrowestOrderApplies(t *testing.T) {
	var orders OrderSet
	set := func(team, class string, level Level, until time.Time) {
		orders.Set(Order{Scope: Scope{"big", team, class}, Level: level, Until: until})
	}
	expect := func(at int, team, class string, want Level) {
		t.Helper()
		if got := orders.InForce(Scope{"big", team, class}, second(at)).Level; got != want {
			t.Errorf("%s's %s is at %s at %d s, want %s", team, class, got, at, want)
		}
	}
	set("a", "", Shed, second(10))
	set("", "batch", Delay, time.Time{})
	set("", "", Trim, time.Time{})
	set("b", "", Auto, time.Time{})
	expect(9, "a", "batch", Shed)
	expect(10, "a", "batch", Delay)
	expect(0, "b", "batch", Auto)
	expect(0, "c", "standard", Trim)
	if other := orders.InForce(Scope{Model: "small"}, second(0)); other.Level != Auto || len(orders.Expire(second(10))) != 1 {
		t.Error("an order reached another model, or did not run out")
	}
	set("", "", Auto, time.Time{})
	if left := orders.Orders("big", second(0)); len(left) > 0 {
		t.Errorf("auto left %+v", left)
	}
}

func TestALaterHarsherOrderOverridesANarrowerOne(t *testing.T) {
	orders := OrderSet{Spared: []string{"interactive"}}
	for at, order := range []Order{
		{Scope: Scope{Model: "big"}, Level: Delay},
		{Scope: Scope{"big", "trimmed", ""}, Level: Trim},
		{Scope: Scope{"big", "excepted", ""}, Level: Auto},
		{Scope: Scope{"big", "off", ""}, Level: Off},
		{Scope: Scope{"big", "shed", ""}, Level: Shed},
		{Scope: Scope{Model: "big"}, Level: Downshift},
		{Scope: Scope{"big", "later", ""}, Level: Trim},
	} {
		order.Since = second(at)
		orders.Set(order)
	}
	for scope, want := range map[Scope]Level{
		{"big", "trimmed", "batch"}: Downshift, {"big", "excepted", "batch"}: Downshift, {"big", "off", "batch"}: Off,
		{"big", "shed", "batch"}: Shed, {"big", "shed", "interactive"}: Downshift, {"big", "later", "batch"}: Trim,
	} {
		if got := orders.InForce(scope, second(10)).Level; got != want {
			t.Errorf("%v is at %s, want %s", scope, got, want)
		}
	}
}

func TestOrderSetsAgreeInWhateverOrderTheyHearOfChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sets [2]OrderSet
		var changes []Order
		for range rapid.IntRange(1, 12).Draw(t, "orders") {
			set := &sets[rapid.IntRange(0, 1).Draw(t, "at")]
			if len(changes) > 0 && rapid.Bool().Draw(t, "hears some") {
				set.Adopt(rapid.SampledFrom(changes).Draw(t, "heard"))
			}
			order := Order{
				Scope: Scope{"big", rapid.SampledFrom([]string{"", "a"}).Draw(t, "team"), rapid.SampledFrom([]string{"", "batch"}).Draw(t, "class")},
				Level: rapid.SampledFrom(OrderLevels).Draw(t, "level"), Since: noon.Add(time.Duration(rapid.IntRange(0, 5).Draw(t, "clock")) * time.Second),
			}
			changes = append(changes, set.Set(order)...)
			if got := set.InForce(order.Scope, noon); order.Scope == (Scope{Model: "big"}) && got.Level != order.Level {
				t.Fatalf("after %+v the level is %s", order, got.Level)
			}
		}
		for i := range sets {
			for _, order := range rapid.Permutation(changes).Draw(t, "delivery") {
				sets[i].Adopt(order)
			}
		}
		if a, b := sets[0].Orders("big", noon), sets[1].Orders("big", noon); !reflect.DeepEqual(a, b) {
			t.Fatalf("one has %+v\nand the other %+v", a, b)
		}
	})
}
