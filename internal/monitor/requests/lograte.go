package requests

import (
	"time"

	"llmtop/internal/maybe"
)

// A reply is first logged after 100 tokens, and then every three seconds.
const logEvery = 3 * time.Second

// rateFromLog is the speed where no reading gives it. It is unknown while a request runs that the log has not told of lately.
func (t *Tracker) rateFromLog(now time.Duration) (speed *float64, guessed bool) {
	window := now - t.closedAt
	var tokens float64
	var untold []*record
	known := true
	for _, r := range t.records {
		since := now - r.latest.at
		paced := r.log.decodeTimed && since < 2*logEvery+seconds(2*r.progress.reply.last.each)
		prompting := r.progress.share > 0 && maybe.Value(t.describe(r, now).Progress) < 0.95
		switch {
		case r.unlisted:
		case r.State.Ended():
			made, ok := r.lastTokens(t.closedAt)
			tokens, known = tokens+made, known && ok
			guessed = guessed || r.Guessed.Generated || r.unrated || r.rated > 0
		case paced:
			tokens, guessed = tokens+r.tokensAtPace(since, window), true
		case !prompting:
			untold = append(untold, r)
		}
	}
	// Among short requests one is always under way. It is counted when it ends, a round later.
	for _, r := range untold {
		young := now-r.Began <= max(window, time.Second)
		known, guessed = known && young && tokens > 0, true
	}
	if !known {
		for _, r := range untold {
			r.unrated = true
		}
		return nil, false
	}
	return new(tokens / window.Seconds()), guessed
}

// lastTokens is the part of an ended request's tokens that belongs to this round's rate.
func (r *record) lastTokens(roundBegan time.Duration) (tokens float64, known bool) {
	all := float64(r.counted.generated)
	if !r.unrated {
		return max(0, all-r.rated), true
	}
	took := maybe.Value(r.DecodeTime)
	if !r.log.timed || took <= 0 {
		return 0, false
	}
	return all * max(0, min(1, float64(r.Ended-roundBegan)/float64(took))), true
}

// tokensAtPace is what a reply has made in this round, if it kept the pace of the log's last line about it.
func (r *record) tokensAtPace(sinceLine, window time.Duration) float64 {
	tokens := r.progress.reply.speedAfter(sinceLine-window/2) * window.Seconds()
	soFar := r.progress.reply.tokens + r.progress.reply.speedAfter(sinceLine/2)*sinceLine.Seconds()
	if r.rated == 0 && !r.unrated {
		tokens = min(soFar, 2*tokens) // with the round that it waited
	}
	r.rated, r.unrated = max(soFar, r.rated), false
	return tokens
}
