package ledger

import (
	"strconv"

	"github.com/sluice-gateway/sluice/meter"
)

// Dimension is a field of the record that sums can be grouped by. The order of
// the dimensions is part of the stored format: a new one goes last, and makes a new edition.
type Dimension int

// The dimensions.
const (
	Tag Dimension = iota // the value of the tag that a [Grouping] names
	Org
	Product
	Team
	Key
	Model
	Backend
	Class
	Endpoint
	Template
	Holdout
	Cause
	Line
	dimensionCount
)

var dimensionNames = Labels{
	Tag: "tag", Org: "org", Product: "product", Team: "team", Key: "key", Model: "model", Backend: "backend", Class: "class",
	Endpoint: "endpoint", Template: "template", Holdout: "holdout", Cause: "cause", Line: "line",
}

// String returns the name of the dimension's column.
func (d Dimension) String() string { return dimensionNames[d] }

// Dimensions returns all but Tag, which is nothing without a name.
func Dimensions() []Dimension {
	var all []Dimension
	for d := Tag + 1; d < dimensionCount; d++ {
		all = append(all, d)
	}
	return all
}

// Labels holds a value for each [Dimension].
type Labels [dimensionCount]string

func labelsOf(r *meter.Record) Labels {
	return Labels{
		Org: r.Org, Product: r.Product, Team: r.Team, Key: r.Key, Model: r.Model, Backend: r.Backend, Class: r.Class,
		Endpoint: r.Endpoint, Template: r.Template, Holdout: strconv.FormatBool(r.Holdout), Cause: r.MissCause, Line: r.MissLine,
	}
}
