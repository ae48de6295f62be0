package export

import (
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

func TestUsageTableMarksEstimatesAndDropsEmptyColumns(t *testing.T) {
	var b strings.Builder
	err := Usage(&b, []usage.Line{{
		By: usage.ByCaller, Group: new("aider"), Requests: new(int64(412)), Failed: new(int64(1)),
		PromptTokens: new(int64(1_900_000)), CachedTokens: new(int64(70)), GenTokens: new(int64(88_000)),
		TTFTMs: &usage.Percentiles{P50: 400, P90: 17_000, P99: 49_000}, BusySeconds: new(7260.0), RecomputedSeconds: new(2460.0),
		EnergyWh: new(1200.0), Cost: new(0.36), RecordedShare: 0.98, Estimated: []usage.Figure{usage.FigureGenTokens, usage.FigureEnergyWh},
	}, {By: usage.ByCaller, RecordedShare: 0.001}})
	const want = `
CALLER     REQUESTS  FAILED   PROMPT  CACHED   REPLY  TTFT P50    P90    P99  BUSY  RECOMPUTED    ENERGY  COST  RECORDED
aider           412       1  1900000      70  ~88000     400ms  17.0s  49.0s  2h1m       41m0s  ~1.20kWh  0.36       98%
(unknown)         -       -        -       -       -         -      -      -     -           -         -     -       <1%
`
	if err != nil || "\n"+b.String() != want {
		t.Errorf("%v:\n%s", err, b.String())
	}
}

func TestRequestTableHasOneHeadingAndKeepsItsColumns(t *testing.T) {
	var b strings.Builder
	var table RequestTable
	started := time.Date(2026, 12, 25, 14, 2, 31, 0, time.Local)
	for _, r := range []monitor.Request{{
		Started: started, ServerID: "box/8080", Model: new("qwen3-32b"), Caller: &monitor.Caller{Name: "aider"}, State: requests.Done,
		PromptTokens: new(int64(7505)), CachedTokens: new(int64(31)), GenTokens: new(int64(220)), QueueMs: new(0.0), TTFTMs: new(49_000.0),
		TotalMs: new(55_100.0), DecodeTokS: new(35.8), Estimated: []monitor.Figure{monitor.FigureTTFTMs}, Notes: []sample.Note{{Code: "prefix_changed"}},
	}, {Started: started, ServerID: "box/8080", State: requests.Failed}} {
		if err := table.Write(&b, []monitor.Request{r}); err != nil {
			t.Fatal(err)
		}
	}
	const want = `
STARTED              SERVER    MODEL      CALLER  OUTCOME  PROMPT  CACHED  REPLY  WAIT    TTFT  TOTAL  TOK/S
2026-12-25 14:02:31  box/8080  qwen3-32b  aider   done       7505      31    220   0ms  ~49.0s  55.1s   35.8  prefix_changed
2026-12-25 14:02:31  box/8080  -          -       failed        -       -      -     -       -      -      -
`
	if "\n"+b.String() != want {
		t.Errorf("got\n%s", b.String())
	}
}
