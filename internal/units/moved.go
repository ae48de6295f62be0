// Package units has moved to text/format.
package units

import (
	"llmtop/internal/maybe"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
)

const Unknown = format.Unknown

var (
	Whole         = format.Whole[int64]
	Size          = format.Size[int64]
	Number        = format.Number
	Millis        = format.Latency
	Share         = format.Fraction
	ParseDuration = text.ParseDuration
)

func Show[T any](v *T, write func(T) string) string { return maybe.Format(v, write, Unknown) }
func Plural[N int | int64](n N, noun string) string { return format.Plural(n, noun) }
