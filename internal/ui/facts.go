package ui

import (
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
)

// entry is a named fact.
type entry struct{ name, value string }

// entries leaves out what is unknown.
func entries(all ...entry) (known []entry) {
	for _, e := range all {
		if e.value = strings.TrimSpace(e.value); e.value != "" && e.value != unknown {
			known = append(known, e)
		}
	}
	return known
}

func listEntries(w int, all []entry) (lines []line) {
	indent := 0
	for _, e := range all {
		indent = max(indent, len(e.name)+2)
	}
	for _, e := range all {
		lines = append(lines, wrap(w, say(dim, padRight(e.name, indent)), plain, e.value)...)
	}
	return lines
}

func unit(figure, name string) string {
	if figure == unknown {
		return unknown
	}
	return figure + name
}

func address(s *monitor.Server) string { return strings.TrimPrefix(maybe.Or(s.URL, ""), "http://") }

// serverFacts are what changes seldom, the most telling first.
func serverFacts(s *monitor.Server, now time.Time) []entry {
	var expires, placed string
	if s.ExpiresAt != nil {
		switch left := s.ExpiresAt.Sub(now); {
		case left > 365*24*time.Hour:
			expires = "never"
		case left > time.Minute:
			expires = "in " + brief(left.Round(time.Minute))
		default:
			expires = "within a minute"
		}
	}
	switch on := maybe.Or(s.GPUShare, -1); {
	case on >= 1:
		placed = "GPU"
	case on > 0:
		placed = fraction(on) + " GPU, " + fraction(1-on) + " CPU"
	case on == 0:
		placed = "CPU"
	}
	held, weights := "weights", maybe.Or(s.Quant, "")
	if maybe.Or(s.Engine, "") == "ollama" { // its size includes the cache and buffers
		held = "loaded"
	}
	if s.ModelBytes != nil {
		weights = figure(s.ModelBytes, size) + " " + weights
	}
	return entries(
		entry{held, weights},
		entry{"context", unit(figure(s.ContextTokens, contextSize), " tokens")},
		entry{"runs on", placed},
		entry{"unloads", expires},
		entry{"generated", unit(estimate(s, monitor.FigureGeneratedTokens, s.GeneratedTokens, count), " tokens")},
		entry{"ceiling", unit(estimate(s, monitor.FigureCeilingTokS, s.CeilingTokS, rate), " a stream")},
		entry{"drafts", unit(figure(s.DraftAcceptance, fraction), " accepted")},
		entry{"engine", maybe.Or(s.Engine, "") + " " + maybe.Or(s.Version, "")},
		entry{"container", maybe.Or(s.Container, "")},
		entry{"address", address(s)},
	)
}

func (m *model) drawFacts(panel area, facts []entry) {
	var when line
	if m.window.scrolled() { // the other panels read out the cursor's moment
		when = say(warn, "as it is now")
	}
	a := panel.panel(dim, "server", when)
	for y, e := range facts {
		a.write(0, y, say(dim, padRight(e.name, 11)).add(plain, e.value))
	}
}

// serverPage tells all that is known of an entry, its notes first: the hint sends people here for them.
func (m *model) serverPage(w int) (lines []line) {
	s := m.selectedServer()
	if s == nil {
		return []line{say(dim, "The server is no longer watched.")}
	}
	lines = []line{slices.Concat(say(strong, s.Name+"  "), stateCell(s))}
	if s.Problem != nil {
		lines = append(lines, wrap(w, say(bad, "× "), plain, *s.Problem)...)
	}
	if s.Verdict != nil {
		lines = append(lines, wrap(w, say(ceilingHue, "▸ "), plain, s.Verdict.Message)...)
	}
	for _, n := range m.notesOf(s) {
		lines = append(lines, wrap(w, say(faint, "· "), plain, n.Message)...)
	}
	all := slices.Concat(entries(entry{"host", s.Host}, entry{"model", maybe.Or(s.Model, "")}), serverFacts(s, m.shown.Time), entries(
		entry{"memory", sizeOf(s.MemoryBytes, s.MemoryLimitBytes)},
		entry{"anonymous", unit(figure(s.AnonymousBytes, size), ", which gets a process killed at a limit")},
		entry{"mapped", unit(figure(s.MappedBytes, size), ", which the kernel can drop and read again")},
		entry{"swap", figure(s.SwapBytes, size)},
		entry{"VRAM", estimate(s, monitor.FigureGPUMemoryBytes, s.GPUMemoryBytes, size)},
		entry{"room for", unit(figure(s.ContextRoom, func(v float64) string { return "~" + count(v) }), " more tokens of context")},
		entry{"a step reads", figure(s.StepBytes, size)},
		entry{"KV cache", unit(figure(s.KVUsed, fraction), " used")},
		entry{"preempted", figure(s.Preemptions, count)},
		entry{"first token", figure(m.kept[m.table.selected].ttft, millis)},
		entry{"energy", unit(figure(s.TokensPerJoule, rate), " tokens a joule")},
		entry{"flags", strings.Join(s.Flags, " ")},
	))
	return append(append(lines, nil), listEntries(w, all)...)
}
