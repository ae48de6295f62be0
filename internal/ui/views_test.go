package ui

import (
	"context"
	"regexp"
	"testing"
	"time"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

func TestHelpFitsASmallScreenWithEveryKey(t *testing.T) {
	for _, options := range []Options{{Player: new(player)}, {
		Sweeper: new(sweeper), Runs: func() ([]record.Run, []error) { return nil, nil },
		Measure: func(context.Context, string, []int) (string, error) { return "", nil },
	}} {
		s := newScreen(80, 24, options).play(full, 0, 2).keys("?").shows(t, `llmtop's own load`).hides(t, `lines 1|…`)
		for _, c := range s.commands {
			if help := c.Help(); help.Desc != "" && c.applies(s.model) {
				s.shows(t, ` `+regexp.QuoteMeta(help.Key)+` +`+regexp.QuoteMeta(help.Desc)+` `)
			}
		}
	}
}

func TestServerThatNeverAnsweredGetsThePanelAndNoSweep(t *testing.T) {
	s := newScreen(80, 24, Options{Sweeper: new(sweeper)}).play(full, 0, 2).shows(t, `b sweep`).keys("end")
	s.shows(t, `(?m)^╭ server ─+╮$`, `│ +connection refused +│`, `llmtop doctor`).hides(t, `decode|b sweep`)
}

func TestNotesAreOnTheFirstScreenOfTheServersPage(t *testing.T) {
	newScreen(60, 16, Options{}).play(bare, 0, 2).keys("i").shows(t, `Start it with --metrics`)
}

func TestBannerKeepsTheEndOfALongMessage(t *testing.T) {
	s, first := newScreen(80, 24, Options{}), bare(0)
	first.Events = []monitor.Event{kill(noon)}
	first.Events[0].ServerID, first.Events[0].Message = nil, "llama-server in container 86995d2bc86a: killed at the container's 280 MiB limit, loading"
	s.give(first)
	s.shows(t, `OOM KILL  12:00:00  llama-server in.*\n .*limit, loading *\n +SERVER`).keys("e").shows(t, `OOM KILL  llama.*2bc86a  killed at`)
}

func TestGapsAreInTheListOfEventsOnly(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(bare, 0, 2)
	s.give(Past{Events: []monitor.Event{{Time: noon.Add(-3 * time.Hour), Kind: monitor.Gap, Host: "box", Message: "nothing was recorded for 3h"}}})
	s.hides(t, `╭ events|nothing was`)
	s.give(Past{Events: []monitor.Event{{Time: noon.Add(-time.Hour), Kind: monitor.Reboot, Host: "box", Message: "box rebooted"}}})
	s.shows(t, `╭ events ─+╮\n│ 11:00:00  reboot .*\n╰`).keys("e").shows(t, `11:00:00  reboot.*\n.*09:00:00  gap +nothing was recorded for 3h`)
}

func TestSeekKeepsTheLastPromptSpeed(t *testing.T) {
	var past timeline.Timeline
	for round := range 209 {
		past.Add(full(round), interval)
	}
	s := newScreen(120, 40, Options{Player: new(player)})
	s.give(Past{Timeline: &past, Replace: true})
	s.play(full, 209, 210).shows(t, `prompt .* 1940 tok/s`)
}

func TestHelpFloatsOverALargeScreen(t *testing.T) {
	s := newScreen(160, 50, Options{}).play(bare, 0, 2)
	s.keys("?").shows(t, `╭ decode`, ` ╭ help ─+╮ `, `zoom the charts`).keys("esc").hides(t, `zoom the charts`)
}

func TestScrollIsOfferedOnlyWhereThereIsMore(t *testing.T) {
	s := newScreen(80, 40, Options{}).play(bare, 0, 2).keys("i").hides(t, `scroll`)
	s.give(resized{80, 16})
	s.shows(t, `↑↓ scroll`).keys("end").shows(t, `mapped`)
}

func TestSmallScreenDoesNotPassOffAnOldEventAsNews(t *testing.T) {
	loaded := full(20).Events
	s := newScreen(80, 24, Options{}).play(bare, 100, 102)
	s.give(Past{Events: loaded})
	s.hides(t, `loaded`)
	newScreen(80, 24, Options{}).play(full, 0, 30).shows(t, `12:00:25  loaded`)
}

func TestCeilingOverTheChartIsNotNamedOnceItsModelIsGone(t *testing.T) {
	scene := changed(bare, func(round int, s *monitor.Server) {
		if round < 110 {
			s.CeilingTokS = new(5000.0)
		}
	})
	s := newScreen(120, 40, Options{}).play(bare, 0, 80)
	s.play(scene, 80, 110).shows(t, `↑ ceiling 5000`).play(scene, 110, 120).hides(t, `ceiling`)
}

func TestBannerIsWhiteOnRedWith16Colours(t *testing.T) {
	s := newScreen(80, 24, Options{})
	s.setLook(look{profile: colorprofile.ANSI, dark: true})
	if style := s.play(full, 0, 180).terminal().CellAt(1, 2).Style; style.Fg != ansi.BrightWhite || style.Bg != ansi.Red {
		t.Errorf("it is %v on %v:\n%s", style.Fg, style.Bg, s.text())
	}
}

func TestServerKilledWhileLoadingHasWholeHintsAndTheCursorsTime(t *testing.T) {
	scene := changed(bare, func(round int, s *monitor.Server) {
		*s = monitor.Server{ID: s.ID, Name: s.Name, Host: s.Host, State: monitor.Loading, MemoryBytes: s.MemoryBytes}
		if round > 5 {
			s.State, s.Problem, s.MemoryBytes = monitor.Down, new("killed"), nil
		}
	})
	s := newScreen(80, 24, Options{}).play(scene, 0, 9)
	s.shows(t, `╭ server .*╭ memory`, `keeps trying`, `be read\.`, `llmtop doctor lists the servers\.`).hides(t, `…| at 12:`)
	s.keys("left").shows(t, `╭ server ─+ at 12:00:\d\d`)
}

func TestEstimatedCeilingIsMarkedOnTheChart(t *testing.T) {
	for ceiling, want := range map[float64]string{50: `╌ ceiling ~\d`, 5000: `↑ ceiling ~5000`} {
		scene := changed(bare, func(_ int, s *monitor.Server) {
			s.CeilingTokS, s.Estimated = &ceiling, []monitor.Figure{"ceiling_tok_s"}
		})
		newScreen(120, 40, Options{}).play(scene, 0, 110).shows(t, want)
	}
}

func TestNamesSortByTheirNumbersAndKeepTheirPorts(t *testing.T) {
	s, first := newScreen(80, 24, Options{}), bare(0)
	first.Servers = nil
	for _, row := range [][2]string{{"10050", "qwen3-8b"}, {"9000", "qwen3-32b"}, {"8080", "qwen3-14b"}} {
		server := bareServer(0)
		server.ID, server.Name, server.Model = "box/"+row[0], "llama-server :"+row[0], &row[1]
		first.Servers = append(first.Servers, server)
	}
	s.give(first)
	s.keys("s s s s").shows(t, `qwen3-8b.*\n.*qwen3-14b.*\n.*qwen3-32b`)
	s.keys("s").shows(t, `:8080.*\n.*:9000.*\n.*llama-serv… :10050`)
}
