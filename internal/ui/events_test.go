package ui

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
)

func with(s *monitor.Snapshot, events ...monitor.Event) *monitor.Snapshot {
	s.Events = events
	return s
}

var oneBell = []tea.Msg{tea.RawMsg{Msg: "\a"}}

func TestKillRingsOnceAndStaysUntilDismissed(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 400).shows(t, `(?m)^ OOM KILL  12:03:32  ollama \(docker\): runner killed`)
	if !slices.Equal(s.out, oneBell) {
		t.Errorf("sent %v, want one bell", s.out)
	}
	s.keys("x").hides(t, `(?m)^ OOM KILL`).keys("e").shows(t, `12:03:32  OOM KILL`)
}

func TestDeathThatComesAgainReplacesItsBanner(t *testing.T) {
	crash, better := kill(at(0)), kill(at(0))
	crash.Kind, crash.Message = monitor.Crash, "it ended"
	better.Was = new(monitor.Crash)
	s := newScreen(100, 30, Options{}).give(with(bare(0), crash)).shows(t, `CRASH .* it ended`)
	s.give(with(bare(1), better)).shows(t, `OOM KILL`).hides(t, `CRASH|earlier`).keys("5").hides(t, `CRASH`)
	if !slices.Equal(s.out, oneBell) || len(s.scene.Events.All) != 1 {
		t.Errorf("sent %v and listed %d, want one of each", s.out, len(s.scene.Events.All))
	}
	s.keys("x").give(with(bare(2), better)).hides(t, `dismiss`)
}

func TestDismissedBannerStaysDismissedAfterARestart(t *testing.T) {
	var stored []Dismissal
	newScreen(100, 30, Options{Dismiss: func(more []Dismissal) error {
		stored = append(stored, more...)
		return nil
	}}).give(with(bare(0), kill(at(0)))).keys("x")

	same, byAnotherSource, later := kill(at(0)), kill(at(4)), kill(at(100))
	for _, e := range []*monitor.Event{&same, &byAnotherSource, &later} {
		e.PostMortem.Past = true
	}
	newScreen(100, 30, Options{Dismissed: stored}).give(with(bare(500), same)).hides(t, `dismiss`)
	newScreen(100, 30, Options{Dismissed: stored}).give(with(bare(500), byAnotherSource)).hides(t, `dismiss`)
	newScreen(100, 30, Options{Dismissed: stored}).give(with(bare(500), same, later)).shows(t, `12:02:05, before llmtop started  `)
}

func TestOldKillIsListedOnceWithoutABell(t *testing.T) {
	recorded, found := kill(noon.Add(-72*time.Hour+time.Second)), kill(noon.Add(-72*time.Hour))
	found.PostMortem.Past = true
	s := newScreen(120, 40, Options{}).give(Past{Events: []monitor.Event{recorded}}).give(with(bare(0), found))
	s.hides(t, `dismiss`).keys("5").shows(t, `Mar 1 12:00:01  OOM KILL`).hides(t, `12:00:00  OOM`)
	if len(s.out) > 0 {
		t.Errorf("sent %v", s.out)
	}
}

func TestKillsAreMarkedOnTheirServersChartWithoutOverprinting(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 175).give(with(full(175), kill(at(175)), kill(at(167)))).play(full, 176, 178)
	s.keys("x").hides(t, `OOM KILL ×`).keys("down").shows(t, `OOM KILL ×.*×.*×`).hides(t, `×\S*(M|L)|[A-Z]×`)
}

func TestEnterOpensThePostMortem(t *testing.T) {
	s := newScreen(80, 24, Options{}).play(full, 0, 180).keys("enter")
	s.shows(t, `post-mortem`, `Lower num_ctx`, `allocated 7.9 GiB`, `pid 4121`)
	s.keys("end").shows(t, `loading, 32k of context`, `Killed process 4121`, `runner process has terminated`)
	s.keys("esc").shows(t, `decode`).hides(t, `dismiss`)
}

func TestGrowingMemoryIsBanneredWhileItGrows(t *testing.T) {
	growing := full(5)
	growing.Servers[1].Notes = []sample.Note{{Code: sample.NoteMemoryGrowing, Message: "Its memory reaches the limit in 14 s."}}
	s := newScreen(80, 24, Options{}).play(full, 0, 5).give(growing)
	s.shows(t, `(?m)^ MEMORY  ollama \(docker\): Its memory reaches the limit in 14 s`).play(full, 6, 7).hides(t, `MEMORY`)
}

func TestFoldedEventShowsItsCountAndRoutineOnesDoNotCrowdItOut(t *testing.T) {
	miss := monitor.Event{
		ID: "miss", Time: at(0), Kind: monitor.CacheMiss, Host: "box", ServerID: new("box/8080"),
		Summary: "aider's prompt changes at about token 40", AdviceSteps: []string{"Keep its start the same."},
	}
	s := newScreen(200, 55, Options{}).give(with(bare(0), miss))
	miss.Count = 7
	s.give(with(bare(1), miss))
	for round := 2; round < 80; round++ {
		s.take(with(bare(round), monitor.Event{ID: fmt.Sprint(round), Time: at(round), Kind: monitor.WentUp, ServerID: new("box/1")}))
	}
	s.give(bare(80)).shows(t, `│ 12:00:00  cache miss ×7`, `(?m)^ cache miss ×7  aider's prompt changes at about token 40. Keep its start`)
	s.keys("5").hides(t, `cache miss`).keys("a").shows(t, `▸ 12:00:00 +cache miss ×7`, `78 hidden`)
}

func TestEventThatIsBeingReadStaysSelected(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 30).keys("e enter")
	s.play(full, 30, 180).keys("esc").shows(t, `▸ 12:00:25 +loaded`)
}

func TestADayOfHistoryKeepsItsSpike(t *testing.T) {
	var past timeline.Timeline
	const spike = -9 * 2880 // nine hours ago
	for round := -23 * 2880; round < 0; round += 2 {
		speed := 20.0
		if round == spike {
			speed = 900
		}
		past.Add(&monitor.Snapshot{Time: at(round), Servers: []monitor.Server{{ID: "box/8080", Model: new("qwen3-32b"), DecodeTokS: &speed}}}, interval)
	}
	event := kill(at(spike))
	event.ServerID, event.Model = new("box/8080"), new("qwen3-32b")
	s := newScreen(120, 40, Options{}).play(bare, 0, 2).give(Past{Timeline: &past, Events: []monitor.Event{event}})
	const highTick = `│ +([5-9]\d\d|1000) `
	s.hides(t, highTick).keys("- - - - - - - - - -").shows(t, highTick, ` 00:00 `)
	s.keys("e g").shows(t, `(20.0–)?900 tok/s`, `at 03:00:00`, `as it is now`).keys("left left").shows(t, ` 20.0 tok/s`)
	s.keys("esc").shows(t, ` now `).hides(t, ` at \d`)
}

func TestEventLeadsToTheChartOfAServerThatIsGone(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 180).give(&monitor.Snapshot{Time: at(200), Hosts: []monitor.Host{machine()}})
	s.keys("enter g left left").shows(t, `ollama \(docker\) +gemma3:12b +× down +no longer watched`, `12.5 tok/s · at 12:03:30`, `OOM KILL`)
	s.keys("esc").shows(t, `No LLM server`)
}

func TestScrollingFarBackReadsTheRecordingsAgain(t *testing.T) {
	night := func(from, to time.Time) *timeline.Timeline {
		var line timeline.Timeline
		for t := from; t.Before(to); t = t.Add(time.Second) {
			line.Add(&monitor.Snapshot{Time: t, Servers: []monitor.Server{{ID: "box/8080", DecodeTokS: new(float64(t.Second()))}}}, time.Second)
		}
		return &line
	}
	reads := 0
	s := newScreen(120, 40, Options{Detail: func(_ context.Context, from, to time.Time) (*timeline.Timeline, error) {
		reads++
		return night(from, to), nil
	}}).play(bare, 0, 2)
	event := kill(noon.Add(-3*time.Hour + 42*time.Second))
	event.ServerID = new("box/8080")
	s.give(Past{Timeline: night(noon.Add(-4*time.Hour), noon), Events: []monitor.Event{event}})
	s.keys("e g").shows(t, ` 42.0 tok/s`, `at 09:00:42`).keys("left").shows(t, ` 41.0 tok/s`)
	if reads != 1 {
		t.Errorf("read the recordings %d times, want once", reads)
	}
}
