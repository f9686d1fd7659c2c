package diagnose

import (
	"strconv"
	"strings"
)

// The findings. A new prompt or a changed system text has one as its Line if there is no template to name.
const (
	NoTemplate      = "no_template"      // no learned template would have helped
	NotStandardized = "not_standardized" // the prompt was left alone, so none was looked for
	ChatArguments   = "chat_arguments"   // it was an argument of the chat template that changed
)

func (c Cause) hasFinding() bool { return c == NewPrompt || c == SystemChanged }

// Share is one template's part in a miss that it would have prevented, alone or with others.
type Share struct {
	Template string
	// Weight is its part of the lost tokens, in proportion to the other templates' weights.
	Weight int
}

// Reports keep their sums for each Line, so weights are coarse and the templates that are named are few.
const (
	wholeWeight = 10
	mostShares  = 16
)

// lineOf names one template by its id, and several as in "t5c41d07a9e:7+t90b3e2c6f1:3". Their weights are given in any unit.
func lineOf(shares []Share) string {
	if len(shares) == 1 {
		return shares[0].Template
	}
	total := 0
	for _, s := range shares {
		total += s.Weight
	}
	var line []byte
	for _, s := range shares {
		line = append(append(line, s.Template...), ':')
		line = append(strconv.AppendInt(line, int64((wholeWeight*s.Weight+total/2)/max(total, 1)), 10), '+')
	}
	return string(line[:len(line)-1])
}

// Shares returns the templates that a Miss's Line names, if any. Their weights are never all 0.
func Shares(line string) (shares []Share) {
	if !strings.HasPrefix(line, "t") { // a line's id is hexadecimal
		return nil
	}
	total := 0
	for part := range strings.SplitSeq(line, "+") {
		id, digits, _ := strings.Cut(part, ":")
		weight, _ := strconv.ParseUint(digits, 10, 8) // a lone template has none
		shares, total = append(shares, Share{id, int(weight)}), total+int(weight)
	}
	if total == 0 {
		for i := range shares {
			shares[i].Weight = 1
		}
	}
	return shares
}
