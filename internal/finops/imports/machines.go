package imports

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
)

// machine is the hardware that one billed hour buys. One with no GPUs is a part of a GPU host that is billed
// separately, such as its memory. It adds cost but no hours.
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

	// azureSizeStart matches more than the first letters of a size, since an opaque SKU can have those by chance.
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

// findMachine finds the hardware that a row's text names. The text must be in lower case. If the row is measured
// in GPU hours (perGPU), the machine counts as one GPU whatever its size.
func findMachine(description, fullText string, perGPU bool) (machine, bool) {
	m, found := findInstance(fullText)
	// Only the description counts here: the details can name the machine on the row of any of its parts.
	googleType := googleMachineType.FindStringSubmatch(description)
	switch {
	case found:
	case googleType != nil && !googlePerGPU.MatchString(description):
		m, found = googleFamilies[googleType[1]].machine(googleType[2])
	case !perGPU && serverWord.MatchString(description) && !gpuCount.MatchString(fullText):
		// Its size is not known.
	case perGPU || gpuWord.MatchString(fullText):
		m, found = findAccelerator(fullText)
	}
	if found && perGPU && m.gpus > 0 {
		m.gpus = 1
	}
	return m, found
}

func findInstance(fullText string) (machine, bool) {
	if name := awsInstance.FindStringSubmatch(fullText); name != nil {
		return awsFamilies[name[1]].machine(name[2])
	}
	if name := awsUltraServer.FindStringSubmatch(fullText); name != nil {
		return machine{strings.ToUpper(name[1]), digitsOf(name[2])}, true
	}
	for _, at := range azureSizeStart.FindAllStringIndex(fullText, -1) {
		if m, found := azureMachine(fullText[at[0]:]); found {
			return m, true
		}
	}
	if name := googleHost.FindStringSubmatch(fullText); name != nil {
		gpuType, found := googleHosts[name[1]+name[2]]
		return machine{gpuType: gpuType}, found
	}
	return machine{}, false
}

// findAccelerator is for Google and Oracle, which bill each GPU's hours whatever the machine.
func findAccelerator(fullText string) (machine, bool) {
	if awsInstance.MatchString(fullText) || azureSizeStart.MatchString(fullText) {
		return machine{}, false // an instance of unknown size
	}
	gpuType, found := findChip(fullText)
	if !found {
		return machine{}, false
	}
	if count := gpuCount.FindStringSubmatch(fullText); count != nil {
		return machine{gpuType, digitsOf(count[1] + count[2] + count[3])}, true
	}
	if share := gpuShare.FindStringSubmatch(fullText); share != nil {
		return machine{gpuType, 1 / digitsOf(share[1])}, true
	}
	return machine{gpuType, 1}, true
}

func findChip(fullText string) (gpuType string, found bool) {
	for _, a := range accelerators {
		if a.name.MatchString(fullText) {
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
