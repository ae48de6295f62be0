package pressure

import (
	"time"

	"llmtop/internal/sample"
)

const (
	// A server that waits for memory this much of the time is stalling.
	stallingShare = 0.1
	// systemd-oomd's usual limit is half of the time, for 20 s or more.
	severeShare = 0.4
	severeFor   = 5 * time.Second
	// The share is smoothed over about this long.
	smoothing = 4 * time.Second
)

// Stall follows how much of the time a server waits for memory. Its zero value is ready.
type Stall struct {
	// Share is from 0 to 1, and nil where the kernel does not tell.
	Share *float64
	// sinceThrottle is how long ago it was last slowed down at its memory.high, if it ever was.
	sinceThrottle *time.Duration
	severe        time.Duration
}

// Add takes two readings, span apart.
func (s *Stall) Add(before, now *sample.Usage, span time.Duration) {
	if before == nil || span <= 0 {
		*s = Stall{}
		return
	}
	switch {
	case now.Throttles > before.Throttles && before.High != nil:
		s.sinceThrottle = new(time.Duration(0))
	case s.sinceThrottle != nil:
		s.sinceThrottle = new(*s.sinceThrottle + span)
	}
	if before.Stalled == nil || now.Stalled == nil {
		s.Share, s.severe = nil, 0
		return
	}
	share := min(1, max(0, float64(*now.Stalled-*before.Stalled)/float64(span)))
	if s.Share != nil {
		weight := min(1, float64(span)/float64(smoothing))
		share = weight*share + (1-weight)**s.Share
	}
	s.Share = &share
	if share < severeShare {
		s.severe = 0
	} else {
		s.severe += span
	}
}

// Stalling holds while the waiting slows the server noticeably.
func (s *Stall) Stalling() bool { return s.Share != nil && *s.Share >= stallingShare }

// Throttled holds while its memory.high is why. Page cache that is dropped there at no cost does not count.
func (s *Stall) Throttled() bool {
	mayBeSlowed := s.Share == nil || s.Stalling()
	return s.sinceThrottle != nil && *s.sinceThrottle < 3*smoothing && mayBeSlowed
}

// Severe holds while it has gone on in a way that systemd-oomd kills for.
func (s *Stall) Severe() bool { return s.severe >= severeFor }
