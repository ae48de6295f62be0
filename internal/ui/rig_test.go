package ui

import (
	"context"
	"flag"
	"regexp"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

// TestMain seeds the property tests; -rapid.seed tries others. Frames have times of day, so the zone is fixed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	time.Local = time.UTC // the only way to set it in a running program
	m.Run()
}

var (
	sizes    = [][2]int{{80, 24}, {120, 40}, {200, 55}}
	darkLook = draw.Look{Profile: colorprofile.ANSI256, Dark: true}
	noColour = draw.Look{Profile: colorprofile.ASCII, Dark: true}
)

// rig drives a model as bubbletea would, and runs what it starts to the end.
type rig struct {
	*model
	// out has the messages for the terminal.
	out []tea.Msg
}

func newScreen(width, height int, options Options) *rig {
	return newScreenOn(darkLook, width, height, options)
}

func newScreenOn(look draw.Look, width, height int, options Options) *rig {
	options.Interval = interval
	s := &rig{model: newModel(context.Background(), options, look)}
	s.send = func(tea.Msg) {}
	return s.give(tea.WindowSizeMsg{Width: width, Height: height})
}

func (s *rig) give(msg tea.Msg) *rig {
	_, cmd := s.Update(msg)
	s.run(cmd)
	return s
}

func (s *rig) run(cmd tea.Cmd) {
	if cmd == nil {
		return
	}
	switch msg := cmd().(type) {
	case tea.BatchMsg:
		for _, cmd := range msg {
			s.run(cmd)
		}
	case view.Result:
		s.give(msg)
	default:
		s.out = append(s.out, msg)
	}
}

// play draws only the last of some rounds.
func (s *rig) play(scene func(int) *monitor.Snapshot, from, to int) *rig {
	for round := from; round < to-1; round++ {
		s.run(s.take(scene(round)))
	}
	return s.give(scene(to - 1))
}

func keyPress(name string) tea.KeyPressMsg {
	name, shifted := strings.CutPrefix(name, "shift+")
	code, named := map[string]rune{
		"up": tea.KeyUp, "down": tea.KeyDown, "left": tea.KeyLeft, "right": tea.KeyRight, "home": tea.KeyHome, "end": tea.KeyEnd,
		"tab": tea.KeyTab, "enter": tea.KeyEnter, "esc": tea.KeyEscape, "space": tea.KeySpace, "backspace": tea.KeyBackspace,
	}[name]
	switch {
	case shifted:
		return tea.KeyPressMsg{Code: code, Mod: tea.ModShift}
	case named:
		return tea.KeyPressMsg{Code: code}
	}
	return tea.KeyPressMsg{Code: []rune(name)[0], Text: name}
}

func (s *rig) keys(names string) *rig {
	for name := range strings.FieldsSeq(names) {
		s.give(keyPress(name))
	}
	return s
}

func (s *rig) text() string { return ansi.Strip(s.View().Content) }

// place is the cell in which some text begins.
func (s *rig) place(t *testing.T, text string) tea.Mouse {
	t.Helper()
	for y, row := range strings.Split(s.text(), "\n") {
		if before, _, found := strings.Cut(row, text); found {
			return tea.Mouse{X: ansi.StringWidth(before), Y: y, Button: tea.MouseLeft}
		}
	}
	t.Fatalf("%q is not on the screen:\n%s", text, s.text())
	return tea.Mouse{}
}

func (s *rig) click(t *testing.T, text string) *rig {
	t.Helper()
	return s.give(tea.MouseClickMsg(s.place(t, text)))
}

func (s *rig) wheelDown(t *testing.T, text string) *rig {
	t.Helper()
	at := s.place(t, text)
	at.Button = tea.MouseWheelDown
	return s.give(tea.MouseWheelMsg(at))
}

func (s *rig) shows(t *testing.T, patterns ...string) *rig {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(s.text()) {
			t.Fatalf("%q is not on the screen:\n%s", pattern, s.text())
		}
	}
	return s
}

func (s *rig) hides(t *testing.T, patterns ...string) *rig {
	t.Helper()
	for _, pattern := range patterns {
		if regexp.MustCompile(pattern).MatchString(s.text()) {
			t.Fatalf("%q is on the screen:\n%s", pattern, s.text())
		}
	}
	return s
}
