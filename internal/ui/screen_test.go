package ui

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
)

var sizes = [][2]int{{80, 24}, {100, 30}, {120, 40}, {160, 50}, {250, 70}}

func (s *screen) shows(t *testing.T, patterns ...string) *screen {
	t.Helper()
	for _, p := range patterns {
		if text := s.text(); !regexp.MustCompile(p).MatchString(text) {
			t.Fatalf("%q is not on the screen:\n%s", p, text)
		}
	}
	return s
}

func (s *screen) hides(t *testing.T, patterns ...string) *screen {
	t.Helper()
	for _, p := range patterns {
		if text := s.text(); regexp.MustCompile(p).MatchString(text) {
			t.Fatalf("%q is on the screen:\n%s", p, text)
		}
	}
	return s
}

// changed is a scene with one change to its first server.
func changed(scene func(int) *monitor.Snapshot, change func(round int, s *monitor.Server)) func(int) *monitor.Snapshot {
	return func(round int) *monitor.Snapshot {
		s := scene(round)
		change(round, &s.Servers[0])
		return s
	}
}

func TestBareServerLooksFinished(t *testing.T) {
	for _, size := range sizes {
		s := newScreen(size[0], size[1], Options{}).play(bare, 0, 150)
		s.shows(t, `decode .* 116 tok/s · 29.1 a stream`, `4 of 4 busy`, `3 decode +29.1/s`, `memory .* 19.1 GiB`, `Start it with --metrics`, `q quit`)
		s.hides(t, unknown, `PROMPT|QUEUE|VRAM|bandwidth|ceiling|measure|sweep`, `\n *\n *\n`)
	}
}

func TestOneGlanceAnswersTheQuestions(t *testing.T) {
	for _, size := range sizes {
		newScreen(size[0], size[1], Options{}).play(full, 0, 210).shows(t,
			`GPU0 RTX 4090.* 97%.* 22.0/24.0 GiB.* 71°C`, `● busy +72.1`, `× down +connection refused`, `81% of ceiling`, `╌╌╌`,
			`1940 tok/s`, `63% from cache`, `~9k more tokens`, `758/940 GB/s`, `Bound by memory bandwidth`, `OOM KILL`, `2.2k/8k`)
	}
}

func TestCeilingColumnIsOfAllStreamsLikeTheSpeed(t *testing.T) {
	newScreen(160, 50, Options{}).play(full, 0, 210).shows(t, `● busy +72.1 .* 89.4 `, `ceiling +44.7 a stream`)
}

func TestEstimatesAreMarkedAndUnknownIsNotZero(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 10).shows(t, `gemma3:12b .* ~12.5 .* – +– +–`)
	s.play(changed(full, func(_ int, s *monitor.Server) { s.DecodeTokS = nil }), 10, 30).shows(t, `decode .* – tok/s`, `0┤.*[^ ] {22,}│`)
}

func TestKVCacheAndFirstTokenGetPanels(t *testing.T) {
	newScreen(120, 40, Options{}).play(changed(bare, func(round int, s *monitor.Server) {
		s.Slots, s.KVUsed, s.Preemptions = nil, new(0.42), new(int64(7))
		if round == 3 {
			s.TTFTMs = new(251.0)
		}
	}), 0, 20).shows(t, `KV cache .* 42% used`, `7 preemptions`, `first token .* 251 ms`)
}

func TestKillRingsOnceAndStaysUntilDismissed(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 2000).shows(t, `(?m)^ OOM KILL  12:03:32  ollama \(docker\): runner killed`)
	if !slices.Equal(s.out, []tea.Msg{bell{}}) {
		t.Errorf("sent %v, want one bell", s.out)
	}
	s.keys("x").hides(t, `(?m)^ OOM KILL`).shows(t, `12:03:32  OOM KILL`)
}

func TestKillIsMarkedOnItsServersChartOnly(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 190).hides(t, `OOM KILL ×`)
	s.keys("down").shows(t, `OOM KILL ×`, `0.1/8.0 GiB`, `loaded +ollama \(docker\)  gemma3`)
}

func TestOldKillIsListedWithoutABell(t *testing.T) {
	s, first := newScreen(120, 40, Options{}), bare(0)
	first.Events = []monitor.Event{kill(noon.Add(-72 * time.Hour))}
	s.give(Past{Events: []monitor.Event{kill(noon.Add(-72*time.Hour + time.Second))}})
	s.give(first)
	if s.shows(t, `Mar 1 12:00:01  OOM KILL`).hides(t, `dismiss`); len(s.out) > 0 || len(s.events) != 1 {
		t.Errorf("sent %v and kept %d events, want nothing and 1", s.out, len(s.events))
	}
}

func TestKillFromBeforeTheStartSaysSo(t *testing.T) {
	s, first := newScreen(80, 24, Options{}), bare(0)
	first.Events = []monitor.Event{kill(noon.Add(-7 * time.Minute))}
	s.give(first)
	s.shows(t, `OOM KILL  11:53:00, before llmtop started *\n ollama: runner killed`)
}

func TestEnterOpensThePostMortem(t *testing.T) {
	s := newScreen(80, 24, Options{}).play(full, 0, 180).keys("enter")
	s.shows(t, `post-mortem`, `Lower num_ctx`, `pid 4121`, `loading, 32k of context`, `limit +8.0 GiB`)
	s.keys("end").shows(t, `Killed process 4121`, `runner process has terminated`, `anonymous 7.9 GiB`)
	s.keys("esc").shows(t, `decode`).hides(t, `dismiss`)
}

func TestPauseHoldsTheFiguresAndLosesNothing(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(bare, 0, 30).keys("space")
	before := s.text()
	if s.play(bare, 30, 60); s.text() != before {
		t.Fatalf("the paused screen changed:\n%s", s.text())
	}
	if want := newScreen(120, 40, Options{}).play(bare, 0, 60).text(); s.keys("space").text() != want {
		t.Errorf("after the pause:\n%s\nwant:\n%s", s.text(), want)
	}
}

func TestSortAndFilterKeepTheSelection(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 60).keys("down")
	s.keys("s").shows(t, `▸ ollama.*\n +llama-server`)
	s.keys("/ Q w e n enter").shows(t, `llama-server`, `/Qwen hides 2`).hides(t, `gemma3:12b  `, `refused`)
	s.keys("/ z").shows(t, `No server matches Qwenz`).keys("esc").shows(t, `refused`)
}

func TestManyServersScroll(t *testing.T) {
	crowd := bare(0)
	crowd.Servers = nil
	for i := range 100 {
		s, h := bareServer(0), machine()
		h.Name = fmt.Sprint("host", i/10)
		s.ID, s.Name, s.Host = fmt.Sprint(i), fmt.Sprint("server", i), h.Name
		if crowd.Servers = append(crowd.Servers, s); i%10 == 0 {
			crowd.Hosts = append(crowd.Hosts, h)
		}
	}
	s := newScreen(80, 24, Options{})
	s.give(crowd)
	s.keys("end").shows(t, `llmtop  host9`, `▸ host9 +server99`, `100 of 100`, `decode`)
}

func TestEachOfEightGPUsShowsOnASmallScreen(t *testing.T) {
	snapshot := full(0)
	host := &snapshot.Hosts[0]
	for i := 1; i < 8; i++ {
		host.GPUs = append(host.GPUs, host.GPUs[0])
		host.GPUs[i].Index = i
	}
	snapshot.Servers[0].Model = new("meta-llama/Llama-3.3-70B-Instruct")
	s := newScreen(80, 24, Options{})
	s.give(snapshot)
	s.shows(t, `GPU0 +97% +22 GiB`, `GPU7 +97% +22 GiB`, `Llama-3.3`)
}

func TestLongNamesKeepWhatTellsThemApart(t *testing.T) {
	snapshot := full(0)
	snapshot.Servers[0].Name, snapshot.Servers[1].Name = "llama-server (docker f1706f01)", "llama-server (docker 0a886be8)"
	s := newScreen(80, 24, Options{})
	s.give(snapshot)
	s.shows(t, `llama….*f1706f01\)`, `llama….*0a886be8\)`)
}

func TestPostMortemStandsWithoutTheNextBanner(t *testing.T) {
	s, next := newScreen(80, 24, Options{}).play(full, 0, 180), full(180)
	next.Events = []monitor.Event{kill(at(180))}
	next.Events[0].Message = "the second kill"
	s.give(next)
	s.keys("enter").shows(t, `the second kill`).hides(t, `runner killed`).keys("esc").shows(t, `runner killed`)
}

func TestGrowingMemoryIsBanneredWhileItGrows(t *testing.T) {
	s, growing := newScreen(80, 24, Options{}).play(full, 0, 5), full(5)
	growing.Servers[1].Notes = []sample.Note{{Code: "memory_growing", Message: "Its memory reaches the limit in 14 s."}}
	s.give(growing)
	s.shows(t, `(?m)^ MEMORY  ollama \(docker\): Its memory reaches the limit in 14 s`).play(full, 6, 7).hides(t, `MEMORY`)
}

func TestServerThatRefusesShowsItsWholeProblem(t *testing.T) {
	newScreen(80, 24, Options{}).play(changed(bare, func(_ int, s *monitor.Server) {
		*s = monitor.Server{ID: s.ID, Name: s.Name, State: monitor.Unauthorized, CPUPercent: new(0.005),
			Problem: new("wants an API key (HTTP 401): set LLMTOP_API_KEY or pass --api-key")}
	}), 0, 5).shows(t, `LLMTOP_API_KEY`, `--api-key`)
}

func TestADayOfHistoryKeepsItsSpike(t *testing.T) {
	var past timeline.Timeline
	const spike = -9 * 2880 // nine hours ago
	for round := -23 * 2880; round < 0; round += 2 {
		past.Add(&monitor.Snapshot{Time: at(round), Servers: []monitor.Server{
			{ID: "box/8080", Model: new("qwen3-32b"), DecodeTokS: new(map[bool]float64{true: 900, false: 20}[round == spike])},
		}}, interval)
	}
	event := kill(at(spike))
	event.ServerID, event.Model = new("box/8080"), new("qwen3-32b")
	s := newScreen(120, 40, Options{}).play(bare, 0, 2)
	s.give(Past{Timeline: &past, Events: []monitor.Event{event}})
	s.hides(t, `[89]00┤|1000┤`).keys("- - - - - - - - - -").shows(t, `[89]00┤|1000┤`, ` 00:00 `)
	s.keys("e g").shows(t, `(20.0–)?900 tok/s`, `at 03:00:00`).keys("left left").shows(t, ` 20.0 tok/s`)
	s.keys("esc").shows(t, ` now `).hides(t, ` at \d`)
}

func TestEventLeadsToTheChartOfAServerThatIsGone(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 180)
	s.give(&monitor.Snapshot{Time: at(200), Hosts: []monitor.Host{machine()}})
	s.keys("enter g left left").shows(t, `ollama +gemma3:12b +× down +no longer watched`, `12.5 tok/s · at 12:03:30`, `OOM KILL ×`)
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

func TestMeasureAsksWhileAServerIsBusy(t *testing.T) {
	var asked []string
	var failure error
	s := newScreen(100, 30, Options{Measure: func(_ context.Context, host string, gpus []int) (string, error) {
		asked = append(asked, fmt.Sprint(host, gpus))
		return "GPU0 reads 940 GB/s", failure
	}}).play(full, 0, 5)
	s.keys("m").shows(t, `llama-server :8080 is busy`).keys("enter n").hides(t, `is busy`)
	s.keys("m y").shows(t, `GPU0 reads 940 GB/s`)
	failure = errors.New("the driver is too old")
	s.play(full, 5, 60).keys("m").shows(t, `the driver is too old`)
	if !slices.Equal(asked, []string{"box[0]", "box[0]"}) {
		t.Errorf("measured %q", asked)
	}
}

type player struct{ calls []string }

func (p *player) Seek(t time.Time)              { p.calls = append(p.calls, t.Format(time.TimeOnly)) }
func (p *player) SetSpeed(x float64)            { p.calls = append(p.calls, fmt.Sprint(x)) }
func (p *player) SetPaused(paused bool)         { p.calls = append(p.calls, fmt.Sprint(paused)) }
func (p *player) Span() (first, last time.Time) { return noon, noon.Add(10 * time.Minute) }

func TestRecordingIsLabelledAndSteered(t *testing.T) {
	p := new(player)
	s := newScreen(80, 24, Options{Player: p, Label: "replay", Speed: 1.5}).play(full, 0, 193)
	s.keys("left shift+right ] ] space").shows(t, `▸ replay  4×  paused  12:04:00`, `Mar 4 ━`)
	if want := []string{"12:03:50", "12:04:50", "2", "4", "true"}; !slices.Equal(p.calls, want) {
		t.Errorf("the player got %q, want %q", p.calls, want)
	}
	s.give(Past{Replace: true})
	s.play(full, 8, 9).shows(t, `12:00:10`).hides(t, `OOM`)
}

func TestEmptyScreenSaysWhatToDo(t *testing.T) {
	s := newScreen(80, 24, Options{}).shows(t, `Looking for servers`)
	s.give(&monitor.Snapshot{Time: noon, Hosts: []monitor.Host{machine()}})
	s.shows(t, `box +CPU.* 34%`, `llmtop HOST:8080`, `llmtop demo`)
	newScreen(40, 10, Options{}).shows(t, `needs 60×16`)
}

func TestHelpListsOnlyWhatIsOffered(t *testing.T) {
	newScreen(80, 24, Options{}).play(bare, 0, 2).keys("?").shows(t, `zoom the charts`).hides(t, `measure|seek`).keys("?").shows(t, `decode`)
}

func TestPoorTerminalsGetWhatTheyCanShow(t *testing.T) {
	for _, c := range []struct {
		look      look
		forbidden string
	}{
		{look{colorprofile.ANSI, true, false}, `[34]8;[25];`},
		{look{colorprofile.ASCII, true, false}, `\x1b\[[\d;]*\d\d[\d;]*m`},
		{look{colorprofile.ANSI256, false, true}, `[^\x00-\x7f]|\?[^ ]|[^ ]\?`},
	} {
		for _, keys := range []string{"", "enter", "e", "left", "?"} {
			s := newScreen(120, 40, Options{})
			s.setLook(c.look)
			frame := s.play(full, 0, 180).keys(keys).painted()
			if c.look.ascii {
				frame = s.text()
			}
			if found := regexp.MustCompile(c.forbidden).FindString(frame); found != "" {
				t.Errorf("%+v after %q has %q:\n%s", c.look, keys, found, frame)
			}
		}
	}
}

func TestLocaleAndBackgroundComeFromTheEnvironment(t *testing.T) {
	for env, want := range map[string][2]bool{
		"":                           {true, false},
		"LANG=en_US.UTF-8":           {true, false},
		"LANG=en_US.UTF-8 LC_ALL=C":  {true, true},
		"LANG=C.UTF-8 TERM=linux":    {true, true},
		"LANG=de_DE.ISO-8859-1":      {true, true},
		"LANG=C.utf8 COLORFGBG=0;15": {false, false},
	} {
		dark, ascii := terminalOf(func(name string) (value string) {
			for pair := range strings.FieldsSeq(env) {
				if v, ok := strings.CutPrefix(pair, name+"="); ok {
					value = v
				}
			}
			return value
		})
		if got := [2]bool{dark, ascii}; got != want {
			t.Errorf("%q gives dark, ASCII = %v, want %v", env, got, want)
		}
	}
}

func BenchmarkRound(b *testing.B) {
	s := newScreen(120, 40, Options{}).play(full, 0, 200)
	var p painter
	sent := 0
	for round := 200; b.Loop(); round++ {
		s.give(full(round))
		sent += len(p.paint(s.frame(), s.theme))
	}
	b.ReportMetric(float64(sent)/float64(b.N), "sent-B/op")
}
