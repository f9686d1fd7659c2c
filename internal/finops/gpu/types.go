// Package gpu knows GPUs: how fast each type's memory is, what dcgm-exporter
// says of them, and which of an exporter's devices belong to a replica.
//
// It never guesses. A value out of range is no value, and a choice of devices
// that is in doubt is an error that says how to settle it.
package gpu

import (
	"regexp"
	"slices"
	"strings"
)

// Type is a model of GPU.
type Type struct {
	Name    string
	PeakGBs float64 // of its memory
}

// variant is a Type, and the marks that a name must have to mean it.
type variant struct {
	Type
	chip  string
	marks []string
}

// variants lists the known types. Among those of one chip, the first that fits a name is taken.
var variants = []variant{
	{Type{"H100-PCIe", 2000}, "H100", []string{"PCIE"}},
	{Type{"H100-NVL", 3900}, "H100", []string{"NVL"}},
	{Type{"H100-SXM", 3350}, "H100", nil},
	{Type{"H200", 4800}, "H200", nil},
	{Type{"H20", 4000}, "H20", nil},
	{Type{"GH200-144GB", 4900}, "GH200", []string{"144"}},
	{Type{"GH200", 4000}, "GH200", nil},
	{Type{"B200", 8000}, "B200", nil},
	{Type{"B300", 8000}, "B300", nil},
	{Type{"GB200", 8000}, "GB200", nil},
	{Type{"GB300", 8000}, "GB300", nil},
	{Type{"RTX-PRO-6000", 1597}, "RTXPRO6000", nil},
	{Type{"RTX-PRO-4500", 800}, "RTXPRO4500", nil},
	{Type{"A100-80GB-PCIe", 1935}, "A100", []string{"80", "PCIE"}},
	{Type{"A100-80GB", 2039}, "A100", []string{"80"}},
	{Type{"A100-40GB", 1555}, "A100", []string{"40"}},
	{Type{"A40", 696}, "A40", nil},
	{Type{"A30", 933}, "A30", nil},
	{Type{"A10G", 600}, "A10G", nil},
	{Type{"A10", 600}, "A10", nil},
	{Type{"L40S", 864}, "L40S", nil},
	{Type{"L40", 864}, "L40", nil},
	{Type{"L4", 300}, "L4", nil},
	{Type{"T4", 320}, "T4", nil},
	{Type{"V100", 900}, "V100", nil},
	{Type{"MI300X", 5300}, "MI300X", nil},
	{Type{"MI325X", 6000}, "MI325X", nil},
	{Type{"MI355X", 8000}, "MI355X", nil},
}

// chipName finds a chip as a word of its own, or run into its form or its memory: H100SXM, A10080GB.
var chipName = func() *regexp.Regexp {
	var chips []string
	for _, v := range variants {
		chips = append(chips, v.chip)
	}
	return regexp.MustCompile(`(?:^|[^A-Z0-9])(` + strings.Join(slices.Compact(chips), "|") + `)(?:$|[^A-Z0-9]|SXM|PCIE|NVL|\d\dG)`)
}()

var (
	rtxName    = regexp.MustCompile(`RTX[^A-Z0-9]*(PRO)?[^A-Z0-9]*(\d+)`)
	familyName = regexp.MustCompile(`[A-Z]+\d+`)
)

// normalised writes a name in capitals, with the chip as one word.
func normalised(name string) string {
	name = strings.ReplaceAll(strings.ToUpper(name), "PCI-E", "PCIE")
	if strings.Contains(name, "RTX") {
		name = rtxName.ReplaceAllString(name, "RTX$1$2")
	}
	return name
}

// Family returns H100 for "NVIDIA H100-SXM", since bills seldom name the variant. It is empty if the name has no chip.
func Family(name string) string { return familyName.FindString(normalised(name)) }

// Lookup finds a type by its name, as a person or a driver spells it.
func Lookup(name string) (Type, bool) {
	name = normalised(name)
	found := chipName.FindStringSubmatch(name)
	if found == nil {
		return Type{}, false
	}
	lacks := func(mark string) bool { return !strings.Contains(name, mark) }
	for _, v := range variants {
		if v.chip == found[1] && !slices.ContainsFunc(v.marks, lacks) {
			return v.Type, true
		}
	}
	return Type{}, false
}

// Names lists the built-in types.
func Names() []string {
	names := make([]string, len(variants))
	for i, v := range variants {
		names[i] = v.Name
	}
	return names
}
