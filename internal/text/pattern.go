package text

import (
	"regexp"
	"sync"
)

// Pattern compiles an expression at its first use, so that one which a run never needs takes no memory.
func Pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}
