package imports

import (
	"regexp"
	"strings"

	"github.com/sluice-gateway/sluice/internal/sheet"
)

// machine is what one billed hour buys. With no GPUs it is a part of a GPU's
// host that is billed apart, and counts in cost alone.
type machine struct {
	gpuType string
	gpus    float64
}

type namedMachine struct {
	text string // in lower case
	machine
}

var (
	awsInstance   = regexp.MustCompile(`\b((?:p|gr?)\d[a-z0-9-]*)\.(\d*x?large|metal)\b`)
	azureInstance = regexp.MustCompile(`(?:\b|_)n[cdv]\d+[a-z]*(?:\b|_).*`)
	azureVersion  = regexp.MustCompile(`^.*?v\d`)
	googleHost    = regexp.MustCompile(`\b(a2|a3|a3plus|a3ultra|a4|g2) (?:custom )?instance (?:core|ram)\b`)
	gpuWord       = regexp.MustCompile(`\b(?:gpus?\d?|nvidia)\b`)

	// These name a machine, but charge for something on top of it.
	surcharge = regexp.MustCompile(`mbps|ebsoptimi[sz]ed|licen[cs]e|licensing`)
)

const mostSightings = 10_000

type sighting struct {
	machine
	isGPU, looksLikeGPU bool
}

// sight remembers what it recognises, since millions of rows share a few descriptions.
func (b *bill) sight(naming string) sighting {
	s, seen := b.sightings[naming]
	if !seen {
		if len(b.sightings) == mostSightings {
			clear(b.sightings)
		}
		s.machine, s.isGPU = b.recognise(naming)
		s.looksLikeGPU = looksLikeGPU(naming)
		b.sightings[naming] = s
	}
	return s
}

// recognise finds the hardware in what a row says of itself.
func (o *BillOptions) recognise(naming string) (machine, bool) {
	naming = strings.ToLower(naming)
	for _, m := range o.machines {
		if strings.Contains(naming, m.text) {
			return m.machine, true
		}
	}
	if surcharge.MatchString(naming) {
		return machine{}, false
	}
	if name := awsInstance.FindStringSubmatch(naming); name != nil {
		return awsMachine(name[1], name[2])
	}
	if name := azureInstance.FindString(naming); name != "" {
		return azureMachine(name)
	}
	if name := googleHost.FindStringSubmatch(naming); name != nil {
		return machine{gpuType: googleHosts[name[1]]}, true
	}
	if gpuWord.MatchString(naming) {
		// Google and Oracle bill each GPU's hours, whatever the machine.
		for _, a := range accelerators {
			if a.name.MatchString(naming) {
				return machine{a.gpuType, 1}, true
			}
		}
	}
	return machine{}, false
}

func looksLikeGPU(naming string) bool {
	naming = strings.ToLower(naming)
	return !surcharge.MatchString(naming) && (awsInstance.MatchString(naming) || azureInstance.MatchString(naming) || gpuWord.MatchString(naming))
}

func awsMachine(name, size string) (machine, bool) {
	family, known := awsFamilies[name]
	if gpus, several := family.gpus[size]; several {
		return machine{family.gpuType, gpus}, true
	}
	return machine{family.gpuType, 1}, known
}

// azureMachine reads the size that text starts with, as a meter or an API spells it.
func azureMachine(text string) (machine, bool) {
	m, known := azureSizes[sheet.Fold(azureVersion.FindString(text))]
	return m, known
}
