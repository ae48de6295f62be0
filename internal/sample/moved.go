package sample

import "llmtop/internal/text"

// These have moved to package text.
var (
	Clean     = text.Clean
	Scrub     = text.Scrub
	ScrubArgs = text.ScrubArgs
	Unhome    = text.Unhome
	Pattern   = text.Pattern
)
