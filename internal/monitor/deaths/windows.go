package deaths

import "time"

const (
	sameMoment = 2 * time.Second
	exitDelay  = 8 * time.Second
	clockDrift = time.Hour
)

// span is the time in which something happened.
type span struct{ from, to time.Time }

// gap is zero for spans that overlap.
func (s span) gap(other span) time.Duration {
	return max(0, s.from.Sub(other.to), other.from.Sub(s.to))
}

func (s span) vague() bool { return s.to.Sub(s.from) > 2*exitDelay }
