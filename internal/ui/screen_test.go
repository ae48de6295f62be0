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
	"llmtop/internal/monitor/latency"
	"llmtop/internal/sample"
	"llmtop/internal/ui/draw"
)

func TestOneGlanceAnswersTheQuestions(t *testing.T) {
	for _, size := range sizes {
		newScreen(size[0], size[1], Options{}).play(full, 0, 210).shows(t, `OOM KILL`).keys("x").shows(t,
			`GPU0.* 97%.* 22.0`, `● busy +72.1`, `× down +connection refused`, `81% of ceiling`, `╌╌╌`, `1940 tok/s`,
			`editor +queued +waiting 11 s`, `aider +prompt +■+ 39%.* miss .*19 s, ~30 s left`, `10.0.0.7 +decode +2.2k[ ■]+51%`,
			`today 23 · ~30.1k in · ~12.6k out`, `Bound by memory bandwidth`, `2.2k/8k`)
	}
}

func TestBareServerHasNoEmptyPanelsAndCallsItsTokensGenerated(t *testing.T) {
	for _, size := range sizes {
		s := newScreen(size[0], size[1], Options{}).play(bare, 0, 150)
		s.shows(t, `decode .* 116 tok/s · 29.1 per reply`, `0 870 tokens generated`, `RAM .*19.1 GiB`, `Start it with --metrics`, `q quit`)
		s.hides(t, `–`, `PROMPT|QUEUE|VRAM|bandwidth|ceiling|measure|sweep|in use`)
	}
}

func TestLastFiguresStayWithTheirMarks(t *testing.T) {
	s := newScreen(200, 55, Options{}).play(changed(bare, func(round int, s *monitor.Server) {
		s.State, s.DecodeTokS, s.StreamTokS = monitor.Idle, new(0.0), nil
		if round == 3 {
			s.StreamTokS, s.PromptTokS, s.TTFTMs = new(61.5), new(1234.0), new(251.0)
			s.Estimated = []monitor.Figure{monitor.FigureStreamTokS, monitor.FigurePromptTokS}
		}
	}), 0, 30)
	s.shows(t, `0 tok/s · last reply ~61.5`, `prompt .* ~1234 tok/s`, `~61.5 +~1234 +251 ms`).hides(t, ` 61.5| 1234`)
}

func TestEveryEstimateOfAServerIsMarked(t *testing.T) {
	s := newScreen(200, 70, Options{}).play(changed(full, func(_ int, s *monitor.Server) {
		s.GPUShare, s.StepBytes, s.TokensPerJoule = new(0.5), new(int64(18*gib)), new(0.25)
		s.Estimated = []monitor.Figure{
			monitor.FigureGPUShare, monitor.FigureStepBytes, monitor.FigureTokensPerJoule, monitor.FigureGPUMemoryBytes,
			monitor.FigureSlotsBusy, monitor.FigureCeilingTokS, monitor.FigureCeilingAllTokS, monitor.FigureMemory,
		}
	}), 0, 210)
	s.shows(t, `~50% GPU`, `~20.0 GiB of 24`, `~2 of 4 busy`, `╌ ceiling ~\d`, ` ~89.4 `, `weights ~18.0`)
	s.keys("x i").shows(t, `a step reads +~18.0 GiB`, `~0.25 tokens a joule`)
}

func TestAContainersMemoryAddsUp(t *testing.T) {
	for want, figures := range map[string][3]int64{
		// Mapped files that were not used lately are not in a container's total.
		`(?s)150/400 MiB limit.*allocated 100 MiB +■ files 50 MiB`:                 {150, 100, 110},
		`(?s)260/400 MiB limit.*allocated 100 MiB +■ files 110 MiB.*■ rest 50 MiB`: {260, 100, 110},
	} {
		newScreen(120, 40, Options{}).play(changed(bare, func(_ int, s *monitor.Server) {
			s.MemoryBytes, s.AnonymousBytes, s.MappedBytes = new(figures[0]*mib), new(figures[1]*mib), new(figures[2]*mib)
			s.MemoryLimitBytes = new(int64(400 * mib))
		}), 0, 2).shows(t, want)
	}
}

func TestPercentilesAreShownAsEstimates(t *testing.T) {
	s := newScreen(200, 55, Options{}).play(changed(bare, func(_ int, s *monitor.Server) {
		s.TTFTMs = new(300.0)
		s.TTFTPercentiles, s.QueuePercentiles = &latency.Percentiles{P50: 250, P90: 900, P99: 4000}, &latency.Percentiles{P50: 1, P90: 20, P99: 70}
	}), 0, 2)
	s.shows(t, `p50 ~250 ms · p90 ~900 ms`, `p90 wait ~20 ms`).keys("i").shows(t, `p99 ~4.0 s`, `time queued .*p99 ~70 ms`)
}

func TestDrawingAgainChangesNothing(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 210)
	for key := range strings.FieldsSeq("1 left 2 3 down 4 5 6 ?") {
		first := s.keys(key).View().Content
		body := s.body().View()
		s.compose()
		if s.View().Content != first || s.body().View() != body {
			t.Errorf("after %q, drawing again gave another frame:\n%s", key, s.text())
		}
	}
}

func TestUnknownIsNotZero(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 10).shows(t, `gemma3:12b .* ~12.5 .* – +– +–`)
	s.play(changed(full, func(_ int, s *monitor.Server) {
		s.State, s.DecodeTokS, s.SlotsBusy, s.BandwidthUsedGBs = monitor.Sleeping, nil, nil, nil
	}), 10, 30).shows(t, `decode .* – tok/s`, `– of 4 busy`, `– GB/s`)
}

func TestContextInUseIsInTheUnitOfTheContext(t *testing.T) {
	for want, tokens := range map[string][2]int64{
		`7.9k/8k`: {8100, 8192}, `125k/128k`: {128000, 131072}, ` 32k/32k`: {32768, 32768}, `900/4k`: {900, 4096}, `9.5k/10k`: {9500, 10000},
	} {
		newScreen(120, 40, Options{}).play(changed(bare, func(_ int, s *monitor.Server) {
			s.Slots[0].HeldTokens, s.Slots[0].ContextTokens = &tokens[0], &tokens[1]
		}), 0, 1).shows(t, want)
	}
}

func TestPauseHoldsTheFiguresAndLosesNothing(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 30).keys("space")
	before := s.text()
	if s.play(full, 30, 60); s.text() != before {
		t.Fatalf("the paused screen changed from\n%s\nto\n%s", before, s.text())
	}
	if want := newScreen(120, 40, Options{}).play(full, 0, 30).play(full, 30, 60).text(); s.keys("space").text() != want {
		t.Errorf("after the pause:\n%s\nwant:\n%s", s.text(), want)
	}
}

func TestSortAndFilterKeepTheSelection(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 60).keys("down")
	s.keys("s").shows(t, `▸ ollama.*\n +llama-server`)
	s.keys("/ Q w e n enter").shows(t, `llama-server`, `/Qwen`).hides(t, `gemma3:12b  `, `refused`)
	s.keys("/ z").shows(t, `No server matches Qwenz`).keys("esc").shows(t, `refused`)
}

// crowd is 100 servers on 10 hosts.
func crowd(round int) *monitor.Snapshot {
	snapshot := &monitor.Snapshot{Time: at(round)}
	for i := range 100 {
		s, host := bareServer(round+i), machine()
		host.Name = fmt.Sprint("host", i/10)
		s.ID, s.Name, s.Host = fmt.Sprint(i), fmt.Sprint("server", i), host.Name
		snapshot.Servers = append(snapshot.Servers, s)
		if i%10 == 0 {
			snapshot.Hosts = append(snapshot.Hosts, host)
		}
	}
	return snapshot
}

func TestManyServersScroll(t *testing.T) {
	s := newScreen(80, 24, Options{}).give(crowd(0))
	s.keys("end").shows(t, `llmtop  host9`, `▸ host9 +server99`, `100 of 100`, `decode`)
	s.keys("2 up").shows(t, `host0 +CPU`, `▸ host9 +server98`, `99 of 100`).keys("enter").shows(t, `decode`, `server 99 of 100`)
}

func TestGPUViewNamesEveryHolderAndReachesEveryCard(t *testing.T) {
	snapshot := full(0)
	host := &snapshot.Hosts[0]
	for i := 1; i < 8; i++ {
		host.GPUs = append(host.GPUs, monitor.GPU{Index: i, Name: "Radeon 8060S", MemoryShared: true, MemoryUsedBytes: new(int64(gib))})
	}
	s := newScreen(120, 40, Options{}).give(snapshot).keys("4")
	s.shows(t, `GPU0 RTX 4090`, `llama-server :8080 +qwen3-32b +20.0 GiB`, `ComfyUI +pid 977 +1.2 GiB`, `others +448 MiB`, `↓ 4 more`)
	s.keys("end").shows(t, `GPU7 Radeon`, `shared memory`, `╭ RAM`).hides(t, `more`)
}

func TestNamesSortByTheirNumbersAndKeepTheirPorts(t *testing.T) {
	first := bare(0)
	first.Servers = nil
	for _, row := range [][2]string{{"10050", "qwen3-8b"}, {"9000", "qwen3-32b"}, {"8080", "qwen3-14b"}} {
		server := bareServer(0)
		server.ID, server.Name, server.Model = "box/"+row[0], "llama-server-with-a-long-name :"+row[0], &row[1]
		first.Servers = append(first.Servers, server)
	}
	s := newScreen(80, 24, Options{}).give(first)
	s.keys("s s s s").shows(t, `qwen3-8b.*\n.*qwen3-14b.*\n.*qwen3-32b`)
	s.keys("s").shows(t, `… :8080.*\n.*… :9000.*\n.*… :10050`)
}

func TestServerThatNeverAnsweredShowsItsWholeProblemAndGetsNoSweep(t *testing.T) {
	s := newScreen(80, 24, Options{Sweeper: new(sweeper)}).play(full, 0, 2).shows(t, `b sweep`).keys("end")
	s.shows(t, `│ +connection refused +│`, `llmtop doctor`).hides(t, `decode|b sweep`)
	s.play(changed(bare, func(_ int, s *monitor.Server) {
		*s = monitor.Server{ID: "a", State: monitor.Unauthorized, Problem: new("wants an API key (HTTP 401): set LLMTOP_API_KEY or pass --api-key")}
	}), 2, 3).shows(t, `LLMTOP_API_KEY`, `--api-key`)
}

func TestHostThatIsDownTellsItsWholeReason(t *testing.T) {
	const refused = "ssh: connect to host 127.0.0.1 port 2223: Connection refused"
	far := monitor.Host{Name: "gpu-a", Problem: new(refused)}
	s := newScreen(80, 24, Options{})
	s.give(&monitor.Snapshot{Time: at(0), Hosts: []monitor.Host{far}}).shows(t, `× gpu-a is down: `+refused[:50], `keeps trying`).hides(t, `No LLM server`)
	s.give(&monitor.Snapshot{Time: at(1), Hosts: []monitor.Host{machine(), far}}).shows(t, `× gpu-a is down`, `1 of 2 hosts down`, `No LLM server`)

	dropped := bare(3)
	dropped.Hosts[0].Problem = new(refused)
	dropped.Servers[0].State, dropped.Servers[0].Problem = monitor.Down, new("its host is out of reach")
	newScreen(80, 24, Options{}).play(bare, 0, 3).give(dropped).shows(t, `× box is down: `+refused)
}

func TestNotesAreDismissedOneByOneAndStayInTheDetails(t *testing.T) {
	scene := changed(bare, func(_ int, s *monitor.Server) {
		s.Notes = append(s.Notes, sample.Note{Code: sample.NoteSpeculative, Message: "It drafts tokens."})
	})
	s := newScreen(80, 24, Options{}).play(scene, 0, 2).shows(t, `--metrics .*\(1 more: i\)`)
	s.keys("x").play(scene, 2, 4).shows(t, `It drafts`).hides(t, `--metrics`).keys("x").hides(t, `It drafts`)
	s.keys("i").shows(t, `--metrics`, `It drafts`)
}

func TestLongNoticeShowsItsWayOut(t *testing.T) {
	for _, folders := range []int{8, 80} {
		s := newScreen(80, 24, Options{}).play(bare, 0, 2)
		s.give(notice("The history cannot be written: mkdir " + strings.Repeat("/folder", folders) + ": permission denied. Pass --no-record."))
		s.play(bare, 2, 3).shows(t, `The history cannot`, `--no-record`, `decode`).keys("+").shows(t, `q quit`)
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

func TestLogIsFollowedAndKeepsWhatScrolledOutOfTheTail(t *testing.T) {
	newest := 3
	s := newScreen(80, 24, Options{Log: func(_ context.Context, id string) (tail []string, _ error) {
		for n := max(1, newest-4); n <= newest; n++ {
			tail = append(tail, fmt.Sprint(id, " line ", n, ";"))
		}
		return tail, nil
	}}).play(bare, 0, 2).keys("o").shows(t, `log of llama-server`, `box/8080 line 3;`)
	for round := 2; round < 14; round++ {
		newest += 3
		s.play(bare, round, round+1)
	}
	s.shows(t, `line 38;.*\n.*line 39;`, `of 39 `).keys("home").shows(t, `line 1;.*\n.*line 2;`)
	newest += 20
	s.play(bare, 14, 15).shows(t, `line 1;`).keys("end").shows(t, `line 39;.*\n│ … .*\n.*line 55;`)
}

func TestAKeyEndsAGapInPolling(t *testing.T) {
	var asked []string
	s := newScreen(100, 30, Options{AskNow: func(id string) { asked = append(asked, id) }})
	s.play(changed(bare, func(_ int, s *monitor.Server) {
		s.State, s.Notes = monitor.Up, []sample.Note{{Code: sample.NoteLeftAlone, Message: "It is left alone, so that it can sleep."}}
	}), 0, 2).shows(t, `○ up .*left alone`, `Press u`).keys("u")
	if !slices.Equal(asked, []string{"box/8080"}) {
		t.Errorf("asked %q", asked)
	}
}

type player struct{ calls []string }

func (p *player) Seek(t time.Time)              { p.calls = append(p.calls, t.Format(time.TimeOnly)) }
func (p *player) SetSpeed(x float64)            { p.calls = append(p.calls, fmt.Sprint(x)) }
func (p *player) SetPaused(paused bool)         { p.calls = append(p.calls, fmt.Sprint(paused)) }
func (p *player) Span() (first, last time.Time) { return noon, noon.Add(10 * time.Minute) }

func TestRecordingIsLabelledAndSteered(t *testing.T) {
	p := new(player)
	s := newScreen(120, 40, Options{Player: p, Label: "replay", Speed: 1.5}).play(full, 0, 193)
	s.keys("left shift+right ] ] space").shows(t, `paused  ▸ replay 4×  Mar 4 ■`, `12:04:00`)
	if want := []string{"12:03:50", "12:04:50", "2", "4", "true"}; !slices.Equal(p.calls, want) {
		t.Errorf("the player got %q, want %q", p.calls, want)
	}
	s.give(Past{Replace: true}).play(full, 7, 8).shows(t, `12:00:08`).hides(t, `OOM|today|open-webui`)
	s.give(Past{Replace: true, Events: full(170).Events, Day: at(180)}).play(full, 180, 181).shows(t, `OOM KILL +12:03:32`)
}

func TestEmptyScreenSaysWhatToDo(t *testing.T) {
	s := newScreen(80, 24, Options{}).shows(t, `Looking for servers`)
	s.give(&monitor.Snapshot{Time: noon, Hosts: []monitor.Host{machine()}}).shows(t, `box +CPU.* 34%`, `llmtop HOST:8080`, `llmtop demo`)
	newScreen(40, 10, Options{}).shows(t, `needs 60×16`)
}

func TestHelpFitsASmallScreenAndListsOnlyWhatIsOffered(t *testing.T) {
	s := newScreen(80, 24, Options{}).play(bare, 0, 2)
	s.keys("?").shows(t, `zoom the charts`, `own load`).hides(t, `lines 1|sweep|slower`).keys("?").shows(t, `decode`)
}

func TestKeysOfTheFirstReleaseKeepTheirMeaning(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 30)
	s.keys("e").shows(t, `╭ events`).keys("e").shows(t, `╭ decode`).keys("r").shows(t, `╭ runs`).keys("q").shows(t, `╭ decode`)
	s.keys("enter").shows(t, `╭ server`, `allocated`).keys("backspace j").shows(t, `▸ ollama`).keys("k p").shows(t, `paused`)
	if s.keys("q"); !slices.Equal(s.out, []tea.Msg{tea.QuitMsg{}}) {
		t.Errorf("sent %v, want only the last q's", s.out)
	}
}

func TestMouseSelectsScrollsAndReadsAChart(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(full, 0, 120)
	s.click(t, "ollama (docker)").shows(t, `▸ ollama`).click(t, "llama-server").shows(t, `▸ llama-server`)
	// The label is centred on its column.
	at := s.place(t, "-40s")
	at.X, at.Y = at.X+2, at.Y-6
	s.give(tea.MouseClickMsg(at)).shows(t, `at 12:01:48`, `esc back to now`).keys("esc")
	s.click(t, "3 requests").wheelDown(t, "done").shows(t, `done.*\n│▸ .*done`).click(t, "▸ 12").shows(t, `╭ requests`)
	s.click(t, "6.0 s").click(t, "6.0 s").shows(t, `╭ request `, `from cache +1116 tokens`)
	if s.View().MouseMode == tea.MouseModeNone || s.keys("M").View().MouseMode != tea.MouseModeNone {
		t.Error("the mouse should be on, until M")
	}
	if newScreen(80, 24, Options{NoMouse: true}).View().MouseMode != tea.MouseModeNone {
		t.Error("NoMouse leaves it on")
	}
}

func TestPoorTerminalsGetWhatTheyCanShow(t *testing.T) {
	for look, forbidden := range map[draw.Look]string{
		{Profile: colorprofile.ANSI}:                 `[34]8;[25];`,
		{Profile: colorprofile.ASCII}:                `\x1b\[[\d;]*[349]\d[\d;]*m`,
		{Profile: colorprofile.ANSI256, ASCII: true}: `[^\x00-\x7f]|\?\?|[a-z0-9] ?\? ?[0-9]`,
	} {
		s := newScreenOn(look, 120, 40, Options{Sweeper: new(sweeper), OpenRun: openSaved}).play(full, 0, 210)
		for key := range strings.FieldsSeq("enter esc left 2 3 4 5 6 ? 1 w esc f esc B esc b enter") {
			if found := regexp.MustCompile(forbidden).FindString(s.keys(key).View().Content); found != "" {
				t.Errorf("%+v after %q has %q:\n%s", look, key, found, s.text())
			}
		}
	}
}
