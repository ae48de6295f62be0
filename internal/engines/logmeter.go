package engines

import (
	"time"

	"llmtop/internal/sample"
)

const (
	// A running request is logged every three seconds, once it has 100 tokens.
	logOverdue = 5 * time.Second
	// No more than this is put down to a longer context between two lines.
	mostSlowing = 1.4
)

// LogMeter derives a server's activity from its log. Its zero value is ready.
type LogMeter struct {
	requests                         []*logged
	current                          int64
	generated, prompt, promptSeconds float64
	read                             time.Time
	// slowing is how many seconds longer a token takes for each one before it.
	slowing float64
}

type logged struct {
	slot, prompt, tokens int64
	// first and last are its pace between lines. It has been decoding since "from".
	first, last     stretch
	from, at, ended time.Time
	timed           bool
}

// stretch is the pace of some tokens, and the number of the one in their middle.
type stretch struct{ tokS, middle float64 }

// Add takes the log's next line.
func (m *LogMeter) Add(at time.Time, line LogLine) {
	if line.Slot >= 0 {
		m.current = line.Slot
	}
	switch line.Kind {
	case LogLoading, LogWorkerEnded:
		m.requests, m.slowing = nil, 0
	case LogBegan:
		if old := m.request(at); old.tokens > 0 {
			old.ended = at
			m.request(at)
		}
	case LogPrompt:
		m.request(at).prompt = line.Tokens
	case LogPromptTimed:
		m.prompt, m.promptSeconds = m.prompt+float64(line.Tokens), m.promptSeconds+line.Seconds
	case LogDecoded, LogDecodeTimed:
		r := m.request(at)
		m.advance(r, at, line.Tokens, line.Seconds)
		r.timed = line.Kind == LogDecodeTimed
	case LogReleased:
		r := m.request(at)
		if !r.timed && r.prompt > 0 { // it was cancelled; its last token never entered the slot
			m.advance(r, at, line.Tokens-r.prompt+1, 0)
		}
		r.ended = at
	}
}

func (m *LogMeter) request(at time.Time) *logged {
	for _, r := range m.requests {
		if r.slot == m.current && r.ended.IsZero() {
			return r
		}
	}
	r := &logged{slot: m.current, at: at}
	m.requests = append(m.requests[max(0, len(m.requests)-1024):], r)
	return r
}

// advance notes that a request has made tokens in all, in so many seconds where those are told.
func (m *LogMeter) advance(r *logged, at time.Time, tokens int64, seconds float64) {
	if tokens <= r.tokens {
		return
	}
	switch gap := at.Sub(r.at); {
	case r.tokens == 0 && seconds > 0:
		r.first, r.from = stretch{float64(tokens) / seconds, float64(tokens) / 2}, at.Add(-time.Duration(seconds*float64(time.Second)))
		r.last = r.first
	case r.tokens > 0 && gap > time.Second/2:
		if r.last = (stretch{float64(tokens-r.tokens) / gap.Seconds(), float64(tokens+r.tokens) / 2}); r.first.tokS > 0 {
			m.slowing = max(0, (1/r.last.tokS-1/r.first.tokS)/(r.last.middle-r.first.middle))
		}
	}
	m.generated += float64(tokens - r.tokens)
	r.tokens, r.at = tokens, at
}

// pace carries a request's last one forward: each token attends to all before it, and so takes a little longer.
func (m *LogMeter) pace(r *logged, at time.Time) float64 {
	further := max(0, float64(r.tokens)+r.last.tokS*at.Sub(r.at).Seconds()-r.last.middle)
	return r.last.tokS / min(1+m.slowing*further*r.last.tokS, mostSlowing)
}

// Read returns the activity since the last Read. Its pace is unknown while a
// request runs that the log has not told of lately.
func (m *LogMeter) Read(now time.Time) sample.Activity {
	var running int64
	var tokens float64
	known := true
	left := m.requests[:0]
	for _, r := range m.requests {
		until := r.ended
		if until.IsZero() {
			running, until, left = running+1, now, append(left, r)
			known = known && r.last.tokS > 0 && now.Sub(r.at).Seconds() < logOverdue.Seconds()+2/r.last.tokS
		}
		span := max(0, min(until.Sub(m.read), until.Sub(r.from)))
		tokens += m.pace(r, until.Add(-span/2)) * span.Seconds()
	}
	a := sample.Activity{
		Estimated: true, Running: &running, Generated: new(m.generated), Prompt: new(m.prompt), PromptSeconds: new(m.promptSeconds),
		Pace: &sample.Pace{},
	}
	if known {
		a.Pace.Tokens = &tokens
	}
	m.requests, m.read = left, now
	return a
}
