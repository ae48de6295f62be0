package bench

import (
	"testing"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/test/lab"
)

// evenly has so many pieces arrive from one time to another.
func evenly(pieces int, first, last time.Duration) (a arrivals) {
	for i := range pieces {
		a.add(first + (last-first)*time.Duration(i)/time.Duration(max(1, pieces-1)))
	}
	return a
}

// inBlocks is 128 tokens written at 50 tok/s from 1 s on, and let through a block at a time.
func inBlocks(size int) (a arrivals) {
	for i := range 128 {
		written := min(127, (i/size+1)*size-1)
		a.add(time.Second + time.Duration(written)*20*time.Millisecond + time.Duration(i%size)*time.Microsecond)
	}
	return a
}

func TestABufferedReplyHasTheServersSpeedOrNone(t *testing.T) {
	plain := engines.Reply{GenTokens: new(int64(128))}
	timed := engines.Reply{GenTokens: new(int64(128)), DecodeMs: new(2560.0), DecodeTokS: new(50.0)}
	// A pause of the client splits one burst in two.
	split := evenly(10, 3*time.Second, 3*time.Second+10*time.Microsecond)
	for i := range 118 {
		split.add(3005*time.Millisecond + time.Duration(i)*time.Microsecond)
	}
	for name, c := range map[string]struct {
		seen  arrivals
		reply engines.Reply
		// want is 0 for no speed.
		want float64
	}{
		"all at once":             {inBlocks(128), plain, 0},
		"all at once, timed":      {inBlocks(128), timed, 50},
		"one burst that is split": {split, plain, 0},
		"let go line by line":     {evenly(128, 3*time.Second, 3040*time.Millisecond), plain, 0},
		"let go slowly, timed":    {evenly(128, 3*time.Second, 4*time.Second), timed, 50},
		"in two blocks":           {inBlocks(64), plain, 0},
		"in blocks of 24":         {inBlocks(24), plain, 50},
		"not held back":           {inBlocks(1), plain, 50},
		"fast, and not held back": {evenly(128, 10*time.Millisecond, 73500*time.Microsecond), plain, 2000},
	} {
		r := account(time.Now(), 4*time.Second, c.seen, c.reply)
		if got := maybe.Value(r.DecodeTokS); !lab.Within(got, c.want, 0.01) || c.want == 0 && (r.TPOTMs != nil || !r.Buffered) {
			t.Errorf("%s: %g tok/s, want %g; %s", name, got, c.want, lab.JSON(r))
		}
	}
}

func TestSpeedsAreTrueOrAbsent(t *testing.T) {
	const s = time.Second
	start := time.Now()
	n := func(v int64) *int64 { return &v }
	for name, c := range map[string]struct {
		seen  arrivals
		reply engines.Reply
		// want is the decode and prompt speeds.
		want string
	}{
		"a queue is not slow work": {evenly(11, 9*s, 10*s), engines.Reply{GenTokens: n(11), PromptTokens: n(100), PromptMs: new(500.0)}, "[10,200]"},
		"cached tokens are left":   {evenly(11, s, 2*s), engines.Reply{GenTokens: n(11), PromptTokens: n(100), CachedTokens: n(60)}, "[10,40]"},
		"all cached":               {evenly(11, s, 2*s), engines.Reply{GenTokens: n(11), PromptTokens: n(100), CachedTokens: n(100)}, "[10,null]"},
		"one token":                {evenly(1, s, s), engines.Reply{GenTokens: n(1), PromptTokens: n(100)}, "[null,100]"},
		"one piece":                {evenly(1, s, s), engines.Reply{GenTokens: n(50)}, "[null,null]"},
		"no usage":                 {evenly(11, s, 2*s), engines.Reply{}, "[null,null]"},
		"zero duration":            {evenly(11, s, s), engines.Reply{GenTokens: n(11), PromptTokens: n(100), PromptMs: new(0.0)}, "[null,null]"},
		"missing duration":         {evenly(11, s, 2*s), engines.Reply{GenTokens: n(11), PromptTokens: n(100), DecodeMs: new(1e3)}, "[10,null]"},
		"negative counts":          {evenly(11, s, 2*s), engines.Reply{GenTokens: n(-1), PromptTokens: n(-1)}, "[null,null]"},
		"a textless last token":    {evenly(4, s, 4*s), engines.Reply{GenTokens: n(5), Finish: "stop", Ended: start.Add(5 * s)}, "[1,null]"},
		"a late ending":            {evenly(4, s, 4*s), engines.Reply{GenTokens: n(4), Finish: "stop", Ended: start.Add(9 * s)}, "[1,null]"},
	} {
		r := account(start, 10*s, c.seen, c.reply)
		if got := lab.JSON([]*float64{r.DecodeTokS, r.PromptTokS}); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
