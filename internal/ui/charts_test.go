package ui

import (
	"testing"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
)

func TestCeilingAboveTheChartHasArrowsAndAName(t *testing.T) {
	// A second reply, four rounds in every eight, doubles the ceiling and adds no speed.
	scene := func(round int) *monitor.Snapshot {
		snapshot := bare(0)
		snapshot.Time = at(round)
		s, ceiling := &snapshot.Servers[0], float64(100+100*(round/4%2))
		s.DecodeTokS, s.StreamTokS = new(60.0), new(60.0)
		s.CeilingTokS, s.CeilingAllTokS, s.CeilingUsed = new(100.0), &ceiling, new(60/ceiling)
		return snapshot
	}
	newScreen(120, 40, Options{}).play(scene, 0, 204).shows(t, `↑{5} {5}↑{5}`, `╌{5} {5}╌{5}`, `╌ ceiling 100`)
}

func TestLaneKeepsAPromptOnceItsReplyHasBegun(t *testing.T) {
	// The prompt takes 20 s, and the server does not tell the first token's time.
	scene := func(round int) *monitor.Snapshot {
		r := monitor.Request{ID: "a", ServerID: "box/8080", Started: at(0), State: requests.Prompt, Caller: &monitor.Caller{Name: "agent"}}
		if round > 16 {
			r.State, r.GenTokens = requests.Decode, new(int64(round))
		}
		snapshot := bare(round)
		snapshot.Requests = []monitor.Request{r}
		return snapshot
	}
	newScreenOn(noColour, 120, 40, Options{}).play(scene, 0, 25).shows(t, `agent ·+▓{16,21}▒{8,10} `)
}

func TestDigitsOpenViewsHoweverTheyAreTyped(t *testing.T) {
	keypad := tea.KeyPressMsg{Code: tea.KeyKp6, Text: "6"}
	french := tea.KeyPressMsg{Code: '-', Mod: tea.ModShift, Text: "6"}
	for _, k := range []tea.KeyPressMsg{keypad, french} {
		newScreen(80, 24, Options{}).play(bare, 0, 2).give(k).shows(t, `╭ runs`)
	}
}
