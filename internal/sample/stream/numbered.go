package stream

import (
	"slices"
	"strconv"
	"time"

	"llmtop/internal/sample"
)

// Past this many, the numbers are given out anew, so that memory stays bounded.
const maxNumbered = 10_000

// CallerNumbers replaces callers' names, addresses and pids with numbers, for a recording
// that is passed around. Each keeps its number. The zero value is ready.
type CallerNumbers struct {
	names, addresses numbering[string]
	pids             numbering[int]
}

type numbering[T comparable] struct {
	numbers map[T]int
	last    int
}

func (n *numbering[T]) of(key T) int {
	if n.numbers[key] == 0 {
		if n.numbers == nil || len(n.numbers) == maxNumbered {
			n.numbers = map[T]int{}
		}
		n.last++
		n.numbers[key] = n.last
	}
	return n.numbers[key]
}

// Apply returns s with its callers numbered. What s points to is left as it is.
func (n *CallerNumbers) Apply(s sample.Sample) sample.Sample {
	if s.Callers == nil {
		return s
	}
	s.Callers = withCalls(s.Callers, func(call *sample.Call) {
		if call.Name != "" {
			call.Name = "caller-" + strconv.Itoa(n.names.of(call.Name))
		}
		if call.Address != "" {
			call.Address = "address-" + strconv.Itoa(n.addresses.of(call.Address))
		}
		if call.PID != 0 {
			call.PID = n.pids.of(call.PID)
		}
	})
	return s
}

// Aged returns the callers as a reading taken that much later would show them: their ages grow.
func Aged(c *sample.Callers, by time.Duration) *sample.Callers {
	return withCalls(c, func(call *sample.Call) {
		call.ArrivedMs += by.Milliseconds()
		if call.SentMs != 0 {
			call.SentMs += by.Milliseconds()
		}
	})
}

func withCalls(c *sample.Callers, change func(*sample.Call)) *sample.Callers {
	changed := *c
	changed.Calls = slices.Clone(c.Calls)
	for i := range changed.Calls {
		change(&changed.Calls[i])
	}
	return &changed
}
