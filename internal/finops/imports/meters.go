package imports

import (
	"regexp"
	"strings"
)

// rowKind is what a row of a cloud's bill charges for.
type rowKind int

const (
	notForGPUs rowKind = iota
	maybeGPUs          // it sounds like GPUs, but names no known machine
	licence            // software that runs on a GPU's machine
	gpuUse             // the machine's own time
	gpuUnused          // its time in a reservation that nothing ran in
	gpuFee             // a charge on top of time that another row has
)

// rowText is the text of a row that can tell what it is for.
type rowText struct {
	description string // the description and the meter's name, which say what is charged for
	details     string // the SKU's details, which can name the machine, but also parts that this row is not for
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

const maxMeanings = 10_000

// meaningOf interprets a row's text. It caches the results, since millions of rows share a few descriptions.
func (b *bill) meaningOf(text rowText) meaning {
	m, seen := b.meanings[text]
	if !seen {
		if len(b.meanings) == maxMeanings {
			clear(b.meanings)
		}
		m = b.interpret(text)
		b.meanings[text] = m
	}
	return m
}

func (o *BillOptions) interpret(text rowText) meaning {
	description, perGPU := strings.ToLower(text.description), strings.Contains(strings.ToLower(text.unit), "gpu")
	fullText := description + "\n" + strings.ToLower(text.details)
	for _, m := range o.machines {
		if strings.Contains(fullText, m.text) {
			return meaning{m.machine, chargedFor(description, m.text)}
		}
	}
	m, found := findMachine(description, fullText, perGPU)
	switch {
	case !found && !perGPU && !soundsLikeGPUs(fullText):
		return meaning{}
	case licenceWords.MatchString(noLicenceWords.ReplaceAllString(description, "")):
		return meaning{kind: licence}
	case !found:
		return meaning{kind: maybeGPUs}
	}
	return meaning{m, chargedFor(description, "")}
}

// chargedFor tells a machine's own time from the rows that repeat it. Asked is the --gpu text that matched, if
// any. If that has the words of a fee itself, the user means this row to count as use.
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

// soundsLikeGPUs guesses whether a row may be for GPUs. It errs towards yes, since that only gets the row's cost
// named in the summary.
func soundsLikeGPUs(fullText string) bool {
	words := diskTier.ReplaceAllString(strings.ReplaceAll(fullText, "_", " "), "")
	_, namesChip := findChip(words)
	return namesChip || acceleratorWords.MatchString(words) || familyWords.MatchString(words) ||
		awsInstance.MatchString(fullText) || azureSizeStart.MatchString(fullText) || googleMachineType.MatchString(fullText)
}
