package monitor

import "llmtop/internal/sample"

// promptClock estimates the time spent on prompts, for a server that counts only their tokens.
type promptClock struct {
	// underWay says that the last reading counted part of a prompt that had not ended.
	underWay bool
}

// seconds is zero where it cannot be told.
func (c *promptClock) seconds(a *sample.Activity, w *work) float64 {
	continued := c.underWay
	c.underWay = w.prompt > 0 && w.firstTokens == 0
	switch {
	case a.Generated == nil && a.Finished != nil: // its prompts are booked when their replies end
		return 0
	case w.waited > 0 && !continued: // whole prompts, which took as long as their first tokens, queueing included
		return w.waited
	}
	return w.span.Seconds()
}
