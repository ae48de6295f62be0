package ui

import (
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

func TestPromptWithoutALogShowsWhatIsKnown(t *testing.T) {
	snapshot := bare(72)
	snapshot.Requests = []monitor.Request{{
		ID: "1", ServerID: "box/8080", State: requests.Prompt, Started: at(0), ComputedTokens: new(int64(2048)), PromptTokS: new(24.1),
	}}
	newScreen(120, 40, Options{}).give(snapshot).shows(t, `prompt +2k so far · 24.1/s .* 90 s so far`)
}

func TestIdleServerShowsItsLastRequestAndTodaysTotalsFromTheHistory(t *testing.T) {
	past := Past{
		Requests: []monitor.Request{request(1, "aider", noon.Add(-time.Hour))},
		Day:      noon, Today: map[string]Totals{"box/8080": {Requests: 412, PromptTokens: 1_900_000, GenTokens: 88_000, EnergyWh: new(900.0)}},
	}
	s := newScreen(120, 40, Options{}).give(bare(60)).give(past).give(past)
	s.shows(t, `○ idle`, `11:00:00 +aider +done`, `today 412 · 1.9M in · 88k out · 0.9 kWh`).hides(t, `aider.*\n.*aider`)
	next := bare(61)
	next.Requests = []monitor.Request{request(2, "editor", at(55))}
	s.give(next).shows(t, `today 413 · 1.9M in · 88.2k out`, `editor.*\n.*aider`)
	s.give(bare(61+13*2880)).hides(t, `today`).shows(t, `Mar 4 11:00:00 +aider`)
}

func TestRequestsViewShowsWhoWaitsForWhom(t *testing.T) {
	s := newScreenOn(noColour, 120, 40, Options{}).play(full, 0, 210).keys("x 3")
	s.shows(t, `editor +1 queued +9 .*·█{12} │`, `aider +1 running .*·▓{20} │`, `open-webui +idle`, `3 in flight`)
	s.keys("down").shows(t, `▸ 12:04:02 +aider`, `at about token 40`)
	s.keys("/ w e b enter").shows(t, `open-webui +done`).hides(t, `aider|editor`)
}

func TestSelectedRequestStaysSelectedAsOthersCome(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 30).keys("3 down").shows(t, `▸ 12:00:15 +editor`)
	s.play(full, 30, 100).shows(t, `▸ 12:00:15 +editor`).keys("enter").shows(t, `box/8080#17`, `prompt +1217 tokens`)
}

func TestFirstViewHasALaneForEachCallerOnTheChartsAxis(t *testing.T) {
	// At a second a column, the editor has waited for 11 s, and aider's prompt began 19 s ago.
	s := newScreenOn(noColour, 120, 45, Options{}).play(full, 0, 210).keys("x")
	s.shows(t, `├ callers`, `editor .*·█{12} ││`, `aider .*·▓{20} ││`)
	newScreen(120, 45, Options{}).play(bare, 0, 20).hides(t, `callers`)
}

func TestWheelScrollsTheFirstViewsRequests(t *testing.T) {
	s := busyDay(120, 40).shows(t, `11:59:53 +[abc] +done`).wheelDown(t, "done")
	s.shows(t, `↑ 3 newer`, `TOOK.*\n│ 11:59:50`).hides(t, `11:59:53`)
}

func TestPromptThatMissesIsMarkedBeforeItEnds(t *testing.T) {
	snapshot := bare(8)
	snapshot.Requests = []monitor.Request{{
		ID: "1", ServerID: "box/8080", State: requests.Prompt, Started: at(0), Notes: []sample.Note{{Code: "slot_taken"}},
		Estimated: []monitor.Figure{monitor.FigureState},
	}}
	newScreen(120, 40, Options{}).give(snapshot).shows(t, `~prompt +reading +miss`)
}

// busyDay is a screen that has seen more requests than it lists.
func busyDay(width, height int) *rig {
	snapshot := bare(0)
	for n := range 10_500 {
		snapshot.Requests = append(snapshot.Requests, request(n, [...]string{"a", "b", "c"}[n%3], noon.Add(time.Duration(n-10_506)*time.Second)))
	}
	return newScreen(width, height, Options{}).give(snapshot)
}

func TestTenThousandRequestsAreListed(t *testing.T) {
	busyDay(120, 40).shows(t, `today 10500`).keys("3 end").shows(t, `10000 of 10000`).keys("enter").shows(t, `#500 `)
}

func TestCallersSumsTakeNoUnknownCountForZero(t *testing.T) {
	done := func(id, caller string, prompt, cached *int64) monitor.Request {
		return monitor.Request{
			ID: id, ServerID: "box/8080", State: requests.Done, Started: at(0), Caller: &monitor.Caller{Name: caller},
			PromptTokens: prompt, CachedTokens: cached, GenTokens: new(int64(10)),
		}
	}
	snapshot, hundred := bare(9), new(int64(100))
	snapshot.Requests = []monitor.Request{
		done("1", "agent", hundred, new(int64(80))), done("2", "agent", hundred, nil),
		done("3", "chat", hundred, nil), done("4", "chat", nil, nil),
	}
	newScreen(120, 40, Options{}).give(snapshot).keys("3").shows(t, `agent +idle +2 +200 +80% +20`, `chat +idle +2 +~100 +– `)
	newScreen(80, 24, Options{}).give(snapshot).keys("3").shows(t, `PROMPT +CACHED`)
}
