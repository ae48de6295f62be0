package ceiling

import (
	"testing"
	"time"
)

func TestUsualSpeedIsTheMedianOfLikeRepliesUnderTheBestSetup(t *testing.T) {
	old, recent := &Setup{Version: "b9222"}, &Setup{Version: "b11669"}
	now := time.Unix(1e9, 0)
	var replies []Reply
	// add plays so many streams at once, with a prompt of a second and a reply of ten.
	add := func(setup *Setup, streams int, prompt int64, speeds ...float64) {
		for _, tokS := range speeds {
			for range streams {
				replies = append(replies, Reply{
					Started: now, FirstToken: now.Add(time.Second), Ended: now.Add(11 * time.Second),
					PromptTokens: prompt, Tokens: 100, TokS: tokS, Setup: setup,
				})
			}
			now = now.Add(time.Minute)
		}
	}
	add(old, 1, 100, 500, 98, 100, 102, 20)
	add(old, 1, 8000, 70, 71, 72)
	add(old, 2, 100, 60, 60)
	add(old, 1, 30000, 10, 10)
	add(recent, 1, 100, 62, 62, 62, 62, 62, 62, 62)

	points := Usual(replies)
	if len(points) != 3 {
		t.Fatalf("%+v", points)
	}
	lastFast := time.Unix(1e9, 0).Add(3*time.Minute + 11*time.Second)
	if p := points[0]; p.StreamTokS != 100 || p.Depth != 150 || p.Version != "b9222" || p.Replies != 5 || !p.Until.Equal(lastFast) {
		t.Errorf("shallow: %+v", p)
	}
	if points[1].StreamTokS != 71 || points[1].Depth != 8050 || points[2].Concurrency != 2 || points[2].StreamTokS != 60 {
		t.Errorf("%+v", points[1:])
	}
}

func TestRepliesBesideAnothersPromptAreNoMeasure(t *testing.T) {
	setup, start := &Setup{}, time.Unix(1e9, 0)
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	var replies []Reply
	for i := 0; i < 500; i += 100 {
		replies = append(replies,
			Reply{Started: at(i), FirstToken: at(i + 1), Ended: at(i + 11), Tokens: 100, TokS: 10, Setup: setup},
			Reply{Started: at(i + 2), FirstToken: at(i + 20), Ended: at(i + 21), Tokens: 2, TokS: 10, Setup: setup})
	}
	if points := Usual(replies); len(points) != 0 {
		t.Errorf("%+v", points)
	}
}
