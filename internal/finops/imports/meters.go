package imports

import (
	"regexp"
	"strings"
)

// rowKind is what a row of a cloud's bill charges for.
type rowKind int

const (
	notForGPUs rowKind = iota
	maybeGPUs          // it sounds like GPUs, but no table has it
	licence            // software that runs on a GPU's machine
	gpuUse             // the machine's own time
	gpuUnused          // its time in a reservation that nothing ran in
	gpuFee             // a charge on top of time that another row has
)

// rowText is what a row says of itself.
type rowText struct {
	description string // and the meter's name, which say what is charged for
	details     string // of the SKU, which can name the machine, but also list what is not charged for
	unit        string
}

// meaning is what a rowText stands for.
type meaning struct {
	machine
	kind rowKind
}

func (m meaning) countsAsGPUs() bool { return m.kind >= gpuUse }

var (
	unusedWords = regexp.MustCompile(`per unused (?:dedicated )?reservation|unused(?:box|ded)\w*:`)
	// feeWords mark the rows that repeat a machine's hours: AWS's record of a capacity
	// reservation, Google's commitments, and the services that charge by the machine.
	feeWords = regexp.MustCompile(`per (?:dedicated )?reservation|\b(?:reservation|dedicatedres):|\bcommitment(?: v\d)?:|negation|` +
		`management|premium|surcharge|uplift|\bdbus?\b|\bemr\b|mbps|ebsoptimi[sz]ed`)
	licenceWords = regexp.MustCompile(`licen[cs]|ai enterprise|software ?usage|marketplace`)
	// noLicenceWords name a licence that is part of the machine's own price.
	noLicenceWords = regexp.MustCompile(`licen[cs]e included|no licen[cs]e|own licen[cs]e`)

	acceleratorWords = regexp.MustCompile(`gpu\d?s?\b|nvidia|tesla|radeon|instinct|\btpu|"gpucount": ?"?0?\.?[1-9]|` +
		`geforce|quadro|gaudi|trainium|inferentia|` +
		`(?:\b|\dx)(?:rtx\w*|[hd]gx|g?[bh][1-8]00|a16|a800|a[2-6][05]00|l20|k80|m60|p40|v[567][12]0|mi\d{2,3}[ax]?)\b`)
	// familyWords name a family of machines with accelerators, whatever the size.
	familyWords = regexp.MustCompile(`\b(?:inf|trn|dl)\d[a-z]*\b|\becs\.(?:ebm)?gn\d|\bn[cdvg]\w*(?: \w+){0,3}[ -]series|` +
		`\b(?:p|gr?)\d[a-z0-9-]* (?:dedicated host|instance|node|family)|\b(?:p[3-6]|g[4-7])[den]+\b`)
	// diskTier is an Azure disk's size, which can be spelt like a chip.
	diskTier = regexp.MustCompile(`\bp\d+ (?:[lz]rs|disks?)\b`)
)

const mostMeanings = 10_000

// meaningOf remembers what it has read, since millions of rows share a few descriptions.
func (b *bill) meaningOf(text rowText) meaning {
	m, seen := b.meanings[text]
	if !seen {
		if len(b.meanings) == mostMeanings {
			clear(b.meanings)
		}
		m = b.interpret(text)
		b.meanings[text] = m
	}
	return m
}

func (o *BillOptions) interpret(text rowText) meaning {
	description, perGPU := strings.ToLower(text.description), strings.Contains(strings.ToLower(text.unit), "gpu")
	naming := description + "\n" + strings.ToLower(text.details)
	for _, m := range o.machines {
		if strings.Contains(naming, m.text) {
			return meaning{m.machine, chargedFor(description, m.text)}
		}
	}
	m, found := findMachine(description, naming, perGPU)
	switch {
	case !found && !perGPU && !soundsLikeGPUs(naming):
		return meaning{}
	case licenceWords.MatchString(noLicenceWords.ReplaceAllString(description, "")):
		return meaning{kind: licence}
	case !found:
		return meaning{kind: maybeGPUs}
	}
	return meaning{m, chargedFor(description, "")}
}

// chargedFor tells a machine's own time from the rows that repeat it. A user
// whose --gpu text has the words of a fee means that very row.
func chargedFor(description, asked string) rowKind {
	switch {
	case unusedWords.MatchString(description):
		return gpuUnused
	case feeWords.MatchString(description) && !feeWords.MatchString(asked):
		return gpuFee
	case asked != "" && licenceWords.MatchString(noLicenceWords.ReplaceAllString(description, "")):
		return gpuFee
	}
	return gpuUse
}

// soundsLikeGPUs errs towards yes, since that only has the row's cost named in the summary.
func soundsLikeGPUs(naming string) bool {
	words := diskTier.ReplaceAllString(strings.ReplaceAll(naming, "_", " "), "")
	_, namesChip := findChip(words)
	return namesChip || acceleratorWords.MatchString(words) || familyWords.MatchString(words) ||
		awsInstance.MatchString(naming) || azureSizeStart.MatchString(naming) || googleMachineType.MatchString(naming)
}
