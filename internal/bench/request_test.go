package bench

import (
	"testing"
	"time"

	"llmtop/internal/engines"
	"llmtop/test/lab"
)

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
		"a queue is not slow work": {arrivals{11, 9 * s, 10 * s}, engines.Reply{GenTokens: n(11), PromptTokens: n(100), PromptMs: new(500.0)}, "[10,200]"},
		"cached tokens are left":   {arrivals{11, s, 2 * s}, engines.Reply{GenTokens: n(11), PromptTokens: n(100), CachedTokens: n(60)}, "[10,40]"},
		"all cached":               {arrivals{11, s, 2 * s}, engines.Reply{GenTokens: n(11), PromptTokens: n(100), CachedTokens: n(100)}, "[10,null]"},
		"one token":                {arrivals{1, s, s}, engines.Reply{GenTokens: n(1), PromptTokens: n(100)}, "[null,100]"},
		"one piece":                {arrivals{1, s, s}, engines.Reply{GenTokens: n(50)}, "[null,null]"},
		"no usage":                 {arrivals{11, s, 2 * s}, engines.Reply{}, "[null,null]"},
		"zero duration":            {arrivals{11, s, s}, engines.Reply{GenTokens: n(11), PromptTokens: n(100), PromptMs: new(0.0)}, "[null,null]"},
		"missing duration":         {arrivals{11, s, 2 * s}, engines.Reply{GenTokens: n(11), PromptTokens: n(100), DecodeMs: new(1e3)}, "[10,null]"},
		"negative counts":          {arrivals{11, s, 2 * s}, engines.Reply{GenTokens: n(-1), PromptTokens: n(-1)}, "[null,null]"},
		"a textless last token":    {arrivals{4, s, 4 * s}, engines.Reply{GenTokens: n(5), Finish: "stop", Ended: start.Add(5 * s)}, "[1,null]"},
		"a late ending":            {arrivals{4, s, 4 * s}, engines.Reply{GenTokens: n(4), Finish: "stop", Ended: start.Add(9 * s)}, "[1,null]"},
	} {
		r := account(start, 10*s, c.seen, c.reply)
		if got := lab.JSON([]*float64{r.DecodeTokS, r.PromptTokS}); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
