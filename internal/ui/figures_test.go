package ui

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
)

func TestContextInUseIsInTheUnitOfTheContext(t *testing.T) {
	for want, tokens := range map[string][2]int64{
		`7.9k/8k`: {8100, 8192}, `125k/128k`: {128000, 131072}, ` 32k/32k`: {32768, 32768}, `900/4k`: {900, 4096}, `9.5k/10k`: {9500, 10000},
	} {
		newScreen(120, 40, Options{}).play(changed(bare, func(_ int, s *monitor.Server) {
			s.Slots[0].HeldTokens, s.Slots[0].ContextTokens = &tokens[0], &tokens[1]
		}), 0, 1).shows(t, want)
	}
}

func TestSleepingServerUsesNoSlotAndNoBandwidth(t *testing.T) {
	newScreen(160, 40, Options{}).play(full, 0, 20).play(changed(full, func(_ int, s *monitor.Server) {
		s.State, s.DecodeTokS, s.SlotsBusy, s.Slots, s.BandwidthUsedGBs, s.BandwidthGBs = monitor.Sleeping, new(0.0), nil, nil, nil, nil
	}), 20, 40).shows(t, `sleeping .* 0/4 `, `0 of 4 busy`, `bandwidth ─+ 0 GB/s`).hides(t, `–/|/–`)
}

func TestUnknownVRAMIsNotPutDownToOthers(t *testing.T) {
	s := newScreen(160, 50, Options{}).play(full, 0, 5).shows(t, `2.0 GiB used by others`)
	s.play(changed(full, func(_ int, s *monitor.Server) {
		s.GPUMemoryBytes, s.Estimated = nil, []monitor.Figure{"gpu_memory_bytes"}
	}), 5, 6).hides(t, `used by others`, `~–`)
}

func TestWideTableKeepsItsColumnsTogether(t *testing.T) {
	for _, size := range sizes {
		newScreen(size[0], size[1], Options{}).play(bare, 0, 3).shows(t, `● busy`).hides(t, `(?m)^ +llama-server.* {16}\S`)
	}
}

func TestLastPromptSpeedOutlastsServersThatComeAndGo(t *testing.T) {
	newScreen(120, 40, Options{}).play(func(round int) *monitor.Snapshot {
		s := bare(round)
		if s.Servers = append(s.Servers, monitor.Server{ID: fmt.Sprint(round)}); round == 0 {
			s.Servers[0].PromptTokS = new(1234.0)
		}
		return s
	}, 0, 50).shows(t, `prompt .* 1234 tok/s`)
}

func TestOldKillsASecondApartAreBothListed(t *testing.T) {
	s, first := newScreen(120, 40, Options{}), bare(0)
	first.Events = []monitor.Event{kill(noon.Add(-time.Hour)), kill(noon.Add(time.Second - time.Hour))}
	s.give(first)
	s.keys("e").shows(t, `11:00:01  OOM KILL.*\n.*11:00:00  OOM KILL`)
}

func TestEventThatIsBeingReadStaysSelected(t *testing.T) {
	s := newScreen(100, 30, Options{}).play(full, 0, 30).keys("e enter")
	s.play(full, 30, 180).keys("esc").shows(t, `▸ 12:00:25 +loaded`)
}

func TestLongNoticeShowsItsWayOut(t *testing.T) {
	for _, folders := range []int{8, 80} {
		s := newScreen(80, 24, Options{}).play(bare, 0, 2)
		s.tell(warn, "The history cannot be written: mkdir "+strings.Repeat("/folder", folders)+": permission denied. Pass --no-record.")
		s.play(bare, 2, 3).shows(t, `The history cannot`, `--no-record`, `decode`).keys("+").shows(t, `q quit`)
	}
}

func TestEventsOfAServerThatIsGoneKeepTheirColumns(t *testing.T) {
	s, gone := newScreen(120, 40, Options{}).play(full, 0, 30), full(30)
	gone.Events = []monitor.Event{{
		Time: at(30), Kind: monitor.WentDown, Host: "box", ServerID: new("box/33359"), Message: "llama-server :33359 is down: its process has ended",
	}}
	s.give(gone)
	s.keys("e").shows(t, `down    llama-server :33359  its process has ended.*\n.*loaded  ollama \(docker\)      gemma3`, `:33359 is down: its`)
	s.keys("g").shows(t, `llama-server :33359 .*no longer watched`)
}

func TestServerPanelSaysThatItIsNotOfTheCursorsMoment(t *testing.T) {
	newScreen(80, 24, Options{}).play(bare, 0, 30).hides(t, `as it is now`).keys("left").shows(t, `server .* as it is now`)
}

func TestRoomPastAnyContextIsNoFigure(t *testing.T) {
	newScreen(120, 40, Options{}).play(changed(bare, func(_ int, s *monitor.Server) { s.ContextRoom = new(int64(45_600_000)) }), 0, 2).
		shows(t, `ample room`).hides(t, `45.6M`)
}

func TestOllamasSizeIsNotCalledItsWeights(t *testing.T) {
	s := newScreen(120, 40, Options{}).play(bare, 0, 2).shows(t, `weights +18.0 GiB`)
	s.play(changed(bare, func(_ int, s *monitor.Server) { s.Engine = new("ollama") }), 2, 3).shows(t, `loaded +18.0 GiB`)
}

func TestFigureTooWideForItsTitleStaysWhole(t *testing.T) {
	for want, gbs := range map[string][2]float64{`6.4/33.6 GB/s `: {6.4, 33.6}, `2400/3150 GB/s `: {2400, 3150}} {
		for _, size := range sizes {
			newScreen(size[0], size[1], Options{}).play(changed(full, func(_ int, s *monitor.Server) {
				s.BandwidthUsedGBs, s.BandwidthGBs = &gbs[0], &gbs[1]
			}), 0, 5).shows(t, `╭ bandwidth `, want).hides(t, `…╮`)
		}
	}
}
