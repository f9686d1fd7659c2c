package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

// mooncakeBlock is the number of tokens that one of a row's hash_ids stands for.
const mooncakeBlock = 512

func parseMooncake(line []byte) (row, error) {
	var fields struct {
		Timestamp *float64 `json:"timestamp"` // milliseconds
		Input     *int     `json:"input_length"`
		Output    *int     `json:"output_length"`
		Blocks    []int64  `json:"hash_ids"`
	}
	switch err := decodeRow(line, &fields); {
	case err != nil:
		return row{}, err
	case fields.Timestamp == nil:
		return row{}, errors.New("timestamp is missing")
	case fields.Input == nil:
		return row{}, errors.New("input_length is missing")
	case fields.Output == nil:
		return row{}, errors.New("output_length is missing")
	}
	at := *fields.Timestamp * float64(time.Millisecond)
	if at < 0 || at >= math.MaxInt64 {
		return row{}, fmt.Errorf("timestamp is %g, which is not a time in milliseconds", *fields.Timestamp)
	}
	r := row{at: time.Duration(at), input: *fields.Input, output: *fields.Output, blocks: fields.Blocks}
	return r, cmp.Or(checkTokens("input_length", r.input), checkTokens("output_length", r.output))
}
