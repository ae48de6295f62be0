package requests

import "time"

// pace has the speed of a prompt or a reply between lines of the log, and extrapolates it.
type pace struct {
	// tokens and seconds are those of the last line.
	tokens, seconds float64
	first, last     stretch
	// longest is the most tokens between two lines. The first line can come after several batches, and does not count.
	longest float64
}

// stretch is the tokens between two lines: the seconds that each took, and the position of the middle one.
type stretch struct{ each, middle float64 }

// note takes a line that tells of so many tokens in so many seconds, since the start.
func (p *pace) note(tokens int64, seconds float64) {
	made, took := float64(tokens)-p.tokens, seconds-p.seconds
	if made <= 0 || took <= 0 {
		return
	}
	p.last = stretch{took / made, float64(tokens) - made/2}
	if p.tokens == 0 {
		p.first = p.last
	} else {
		p.longest = max(p.longest, made)
	}
	p.tokens, p.seconds = float64(tokens), seconds
}

// eachAt predicts the seconds that the token at this position takes. Each attends to all before it, so the time grows linearly.
func (p *pace) eachAt(token float64) float64 {
	further := p.last.middle - p.first.middle
	if further <= 0 || p.last.each <= p.first.each {
		return p.last.each
	}
	slope := (p.last.each - p.first.each) / further
	// The time cannot grow faster than the depth. A steeper slope comes from other load on the machine.
	return min(p.last.each+slope*(token-p.last.middle), p.last.each*token/p.last.middle)
}

// speedAfter is in tokens a second, so long after the last line.
func (p *pace) speedAfter(since time.Duration) float64 {
	const mostSlowing = 1.4
	each := p.eachAt(p.tokens + since.Seconds()/p.last.each)
	return 1 / min(each, mostSlowing*p.last.each)
}
