package timeline

import (
	"math"
	"slices"
	"time"
)

// tiers are the resolutions kept, finest first: 8 minutes, 2 hours, 25 hours and a week.
var tiers = [...]struct {
	seconds int64
	buckets int
}{{1, 480}, {10, 720}, {120, 750}, {1800, 336}}

// A code is a value in 16 bits, in the values' order: a float with 10 bits of
// fraction, so that counts up to 2048 are exact and the rest are within 0.05%.
type code uint16

const (
	none code = iota
	zero
	// bias puts 2^-16 at code 0, and so 2^48 at the top.
	bias = (127 - 16) << 10
)

func encode(v float64) code {
	if math.IsNaN(v) || math.IsInf(v, 0) || v < 0 {
		return none
	}
	c := (int64(math.Float32bits(float32(v)))+1<<12)>>13 - bias
	return code(min(max(c, int64(zero)), math.MaxUint16))
}

func (c code) value() float64 {
	if c <= zero {
		return 0
	}
	return float64(math.Float32frombits((uint32(c) + bias) << 13))
}

// bucket is the least and the greatest value in a span of time. The zero bucket is a gap.
type bucket struct{ Lo, Hi code }

func (b bucket) with(o bucket) bucket {
	switch {
	case o.Hi == none:
		return b
	case b.Hi == none:
		return o
	}
	return bucket{min(b.Lo, o.Lo), max(b.Hi, o.Hi)}
}

// series is one metric in one tier. Bucket i covers the tier's span number first+i since 1970.
type series struct {
	first   int64
	buckets []bucket
}

func (s *series) end() int64 { return s.first + int64(len(s.buckets)) }

// cover makes room for the spans from..to, as far as the newest limit spans reach.
func (s *series) cover(from, to int64, limit int) {
	if len(s.buckets) > 0 {
		from, to = min(from, s.first), max(to, s.end())
	}
	from = max(from, to-int64(limit))
	if from >= s.end() {
		s.buckets = s.buckets[:0]
	}
	old, oldFirst, n := s.buckets, s.first, int(to-from)
	if len(old) > 0 && from == oldFirst && n == len(old) {
		return
	}
	if n > cap(old) {
		s.buckets = make([]bucket, n, min(limit, n+n/2))
	}
	s.first, s.buckets = from, s.buckets[:n]
	at, kept := 0, 0
	if len(old) > 0 {
		at = int(max(oldFirst-from, 0))
		kept = copy(s.buckets[at:], old[max(from-oldFirst, 0):])
	}
	clear(s.buckets[:at])
	clear(s.buckets[at+kept:])
}

// add notes b in the spans from..to.
func (s *series) add(from, to int64, b bucket, limit int) {
	if to <= s.end()-int64(limit) { // the clock was set back past all that is kept
		s.buckets = s.buckets[:0]
	}
	s.cover(from, to, limit)
	for i := max(from, s.first); i < to; i++ {
		s.buckets[i-s.first] = s.buckets[i-s.first].with(b)
	}
}

func (s *series) merge(o series, limit int) {
	if len(o.buckets) == 0 {
		return
	}
	s.cover(o.first, o.end(), limit)
	for i := max(o.first, s.first); i < o.end(); i++ {
		s.buckets[i-s.first] = s.buckets[i-s.first].with(o.buckets[i-o.first])
	}
}

// over joins the spans from..to.
func (s *series) over(from, to int64) (b bucket) {
	for i := max(from, s.first); i < min(to, s.end()); i++ {
		b = b.with(s.buckets[i-s.first])
	}
	return b
}

// Resolution is the length of the buckets that hold readings of some age.
func Resolution(age time.Duration) time.Duration {
	seconds := tiers[len(tiers)-1].seconds
	for _, tier := range slices.Backward(tiers[:]) {
		if age <= time.Duration(tier.seconds*int64(tier.buckets))*time.Second {
			seconds = tier.seconds
		}
	}
	return time.Duration(seconds) * time.Second
}
