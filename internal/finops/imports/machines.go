package imports

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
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
	awsInstance    = regexp.MustCompile(`\b((?:p|gr?)\d[a-z0-9-]*)\.(\d*x?large|metal)\b`)
	awsUltraServer = regexp.MustCompile(`\bu-p\d[a-z]*-(gb\d00)x(\d\d)\b`)

	// azureSizeStart asks for more than the first letters, which an opaque SKU can have by chance.
	azureSizeStart = regexp.MustCompile(`(?:\b|_)n(?:cc|[cdvg])\d{1,3}(?:[a-z]{0,6}(?:t4|a10)?(?:\b|_)|\w*v\d\b)`)
	// azureSize reads a folded name, in which Standard_NC24ads_A100_v4 is nc24adsa100v4.
	azureSize = regexp.MustCompile(`^(ncc|n[cdvg])(\d+)([a-z]*?)(?:g5)?(t4|a100|a10|[gh]b?\d00|mi300x|rtxpro6000bse|v620|v710)?(v\d)`)

	googleHost = regexp.MustCompile(`\b(a[234]x?|g[24]) ?(plus|mega|ultra)? (?:custom |sole tenancy )?(?:instance )?(?:core|cpu|ram)\b`)
	// googleMachineType reads a3-highgpu-8g and g2-standard-48.
	googleMachineType = regexp.MustCompile(`\b(a\dx?-[a-z]+gpu|g[24]-(?:standard|custom))-(\d+g?)\b`)
	// googlePerGPU is how Google words the SKUs that count each GPU's hours.
	googlePerGPU = regexp.MustCompile(`gpu (?:running|attached|slice)`)
	// serverWord names a whole server or rack, which has more than one GPU.
	serverWord = regexp.MustCompile(`\b(?:[hd]gx|nvl\d\d)\b`)

	// gpuWord shows that a name such as P4 or A10 is a chip's, and not a disk's or a machine's.
	gpuWord = regexp.MustCompile(`\b(?:v?gpus?\d?|nvidia|autopilot|rtx)\b`)
	// gpuCount finds "8x H100", "H100 x8" and Oracle's "BM.GPU.H100.8", and gpuShare "1/4".
	gpuCount = regexp.MustCompile(`\b([1-8]) ?x ?(?:nvidia|amd|rtx|[a-z]{1,2}\d)|\d[a-z]* x ?([1-68])\b|\b[bv]m\.gpu[\w.-]*\.([1-8])\b`)
	gpuShare = regexp.MustCompile(`\b1/([2-8])\b`)
)

// findMachine finds the hardware in what a row says of itself, in lower case.
// If the row's unit is a GPU's time, the size of the machine does not multiply it.
func findMachine(description, naming string, perGPU bool) (machine, bool) {
	m, found := findInstance(naming)
	// Only the description counts here: the details can name the machine on the row of any of its parts.
	googleType := googleMachineType.FindStringSubmatch(description)
	switch {
	case found:
	case googleType != nil && !googlePerGPU.MatchString(description):
		m, found = googleFamilies[googleType[1]].machine(googleType[2])
	case !perGPU && serverWord.MatchString(description) && !gpuCount.MatchString(naming):
		// Its size is not known.
	case perGPU || gpuWord.MatchString(naming):
		m, found = findAccelerator(naming)
	}
	if found && perGPU && m.gpus > 0 {
		m.gpus = 1
	}
	return m, found
}

func findInstance(naming string) (machine, bool) {
	if name := awsInstance.FindStringSubmatch(naming); name != nil {
		return awsFamilies[name[1]].machine(name[2])
	}
	if name := awsUltraServer.FindStringSubmatch(naming); name != nil {
		return machine{strings.ToUpper(name[1]), digitsOf(name[2])}, true
	}
	for _, at := range azureSizeStart.FindAllStringIndex(naming, -1) {
		if m, found := azureMachine(naming[at[0]:]); found {
			return m, true
		}
	}
	if name := googleHost.FindStringSubmatch(naming); name != nil {
		gpuType, found := googleHosts[name[1]+name[2]]
		return machine{gpuType: gpuType}, found
	}
	return machine{}, false
}

// findAccelerator is for Google and Oracle, which bill each GPU's hours whatever the machine.
func findAccelerator(naming string) (machine, bool) {
	if awsInstance.MatchString(naming) || azureSizeStart.MatchString(naming) {
		return machine{}, false // an instance of unknown size
	}
	gpuType, found := findChip(naming)
	if !found {
		return machine{}, false
	}
	if count := gpuCount.FindStringSubmatch(naming); count != nil {
		return machine{gpuType, digitsOf(count[1] + count[2] + count[3])}, true
	}
	if share := gpuShare.FindStringSubmatch(naming); share != nil {
		return machine{gpuType, 1 / digitsOf(share[1])}, true
	}
	return machine{gpuType, 1}, true
}

func findChip(naming string) (gpuType string, found bool) {
	for _, a := range accelerators {
		if a.name.MatchString(naming) {
			return a.gpuType, true
		}
	}
	return "", false
}

func (f machineFamily) machine(size string) (machine, bool) {
	if gpus, known := f.sizes[size]; known {
		return machine{f.gpuType, gpus}, true
	}
	return machine{}, false
}

// azureMachine reads the size that text starts with, as a meter or an API spells it.
func azureMachine(text string) (machine, bool) {
	parts := azureSize.FindStringSubmatch(sheet.Fold(text))
	if parts == nil {
		return machine{}, false
	}
	series, cores, letters, chip, version := parts[1], parts[2], parts[3], parts[4], parts[5]
	if series == "nd" && strings.HasPrefix(letters, "am") {
		series = "ndm" // with twice the memory
	}
	return azureFamilies[strings.Join(strings.Fields(series+" "+chip+" "+version), " ")].machine(cores)
}

// digitsOf reads what a pattern has matched as digits.
func digitsOf(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64)
	return n
}
