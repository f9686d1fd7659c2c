package config

import (
	"errors"
	"strings"
	"time"
)

// UsualClass is the class of a request that names none, unless its team lists another class first.
const UsualClass = "standard"

func builtinClasses() map[string]*Class {
	return map[string]*Class{
		"interactive": {
			Name: "interactive", Priority: 100, MaxWait: 5 * time.Second, Degrade: true,
			SLO: withDefaultTargets(time.Second, 100*time.Millisecond),
		},
		"standard": {
			Name: "standard", Priority: 50, MaxWait: 30 * time.Second, Degrade: true,
			SLO: withDefaultTargets(5*time.Second, 200*time.Millisecond),
		},
		"batch": {Name: "batch", Priority: 10, MaxWait: 5 * time.Minute, Background: true, SLO: withDefaultTargets(0, 0)},
	}
}

// readClasses changes the built-in classes first, so that a new class starts
// from standard as the file has it.
func readClasses(v value, classes map[string]*Class) {
	var added []entry
	for _, e := range v.entries() {
		if c, builtin := classes[e.name]; builtin {
			readClass(e.section(), c)
		} else {
			added = append(added, e)
		}
	}
	for _, e := range added {
		c := *classes["standard"]
		c.Name = e.name
		readClass(e.section(), &c)
		classes[c.Name] = &c
	}
}

func readClass(s *section, c *Class) {
	s.key("priority").integer(&c.Priority, 0)
	s.key("max_wait").duration(&c.MaxWait)
	s.key("degrade").boolean(&c.Degrade)
	s.key("background").boolean(&c.Background)
	convert(s.key("reserve"), &c.Reserve, parseShare)

	readSLO(s.key("slo"), &c.SLO)
}

func parseObjective(s string) (time.Duration, error) {
	if strings.EqualFold(s, "none") {
		return 0, nil
	}
	d, err := parseDuration(s)
	if err == nil && d == 0 {
		err = errors.New("is zero, which nothing could meet; write none for no objective")
	}
	return d, err
}

// checkReserves refuses reserves that could not all be kept.
func checkReserves(v value, classes map[string]*Class) {
	var total float64
	for _, c := range classes {
		total += c.Reserve
	}
	if total > 1+1e-9 {
		v.errorf("reserve %.0f%% of the capacity between them; make the reserves add up to 1 at most", 100*total)
	}
}

func classIndex(classes map[string]*Class) nameIndex {
	names := nameIndex{}
	for name := range classes {
		names[name] = name
	}
	return names
}
