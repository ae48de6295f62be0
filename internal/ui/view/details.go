package view

import (
	"slices"
	"strings"
	"time"

	"llmtop/internal/engines/wording"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

func address(s *monitor.Server) string { return strings.TrimPrefix(maybe.Or(s.URL, ""), "http://") }

func unloads(s *monitor.Server, now time.Time) string {
	if s.ExpiresAt == nil {
		return ""
	}
	left := s.ExpiresAt.Sub(now)
	switch {
	case left > 365*24*time.Hour:
		return "never"
	case left > time.Minute:
		return "in " + format.Brief(left.Round(time.Minute))
	}
	return "within a minute"
}

func runsOn(s *monitor.Server) string {
	switch {
	case s.GPUShare == nil:
		return ""
	case *s.GPUShare >= 1:
		return "GPU"
	case *s.GPUShare > 0:
		return marked(s.Estimated, monitor.FigureGPUShare, s.GPUShare, format.Fraction) + " GPU, the rest CPU"
	}
	return "CPU"
}

// serverFacts are what changes seldom, the most telling first.
func serverFacts(s *monitor.Server, now time.Time) []entry {
	model := maybe.Or(s.Quant, "")
	if s.ModelBytes != nil {
		model = format.Figure(s.ModelBytes, format.Size) + " " + model
	}
	if wording.For(maybe.Or(s.Engine, ""), nil).SizeHasCaches && s.ModelBytes != nil {
		model = strings.TrimSpace(model) + ", with cache"
	}
	return known(
		entry{"model", model},
		entry{"runs on", runsOn(s)},
		entry{"unloads", unloads(s, now)},
		entry{"engine", maybe.Or(s.Engine, "") + " " + maybe.Or(s.Version, "")},
		entry{"context", format.With(format.Figure(s.ContextTokens, format.Context), " tokens per request")},
		entry{"generated", format.With(marked(s.Estimated, monitor.FigureGeneratedTokens, s.GeneratedTokens, format.Count), " tokens")},
		entry{"ceiling", format.With(marked(s.Estimated, monitor.FigureCeilingTokS, s.CeilingTokS, format.Rate), " tok/s per reply")},
		entry{"drafts", format.With(format.Figure(s.DraftAcceptance, format.Fraction), " accepted")},
		entry{"container", maybe.Or(s.Container, "")},
		entry{"address", address(s)},
	)
}

func (e *Env) openDetails() { e.Open(e.NewPage("server", e.detailLines)) }

// detailLines tell all that is known of the selected server, its notes first: the hint sends people here for them.
func (e *Env) detailLines(width int) []draw.Line {
	s := e.Servers.Selected()
	if s == nil {
		return []draw.Line{draw.Say(draw.Dim, "The server is no longer watched.")}
	}
	lines := []draw.Line{slices.Concat(titleOf(s, width), draw.Say(draw.Plain, "  "), stateCell(s))}
	if s.Problem != nil {
		lines = append(lines, draw.Wrap(width, draw.Say(draw.Bad, "× "), draw.Plain, e.ProblemOf(s))...)
	}
	for _, h := range e.allHints(s) {
		lines = append(lines, draw.Wrap(width, h.bullet, draw.Plain, h.text)...)
	}
	last, marks := e.LastOf(s), s.Estimated
	entries := slices.Concat(known(entry{"host", s.Host}), serverFacts(s, e.Now()), known(
		entry{"last reply", format.With(kept(last.Stream, format.Rate), " tok/s")},
		entry{"last prompt", format.With(kept(last.Prompt, format.Rate), " tok/s")},
		entry{"first token", kept(last.TTFT, format.Millis)},
		entry{"  last minute", draw.Fit(width, ", ", percentiles(s.TTFTPercentiles)...).String()},
		entry{"time queued", draw.Fit(width, ", ", percentiles(s.QueuePercentiles)...).String()},
		entry{"prompts", format.With(marked(marks, monitor.FigurePromptTokens, s.PromptTokens, format.Count), " tokens computed")},
		entry{"RAM", format.SizeOf(s.MemoryBytes, s.MemoryLimitBytes)},
	), ramEntries(s), known(
		entry{"swap", format.Figure(s.SwapBytes, format.Size)},
		entry{"VRAM", marked(marks, monitor.FigureGPUMemoryBytes, s.GPUMemoryBytes, format.Size)},
		entry{"could hold", format.With(marked(marks, monitor.FigureMaxContext, s.MaxContextTokens, format.Context), " tokens of context in this memory: f shows how")},
		entry{"a step reads", marked(marks, monitor.FigureStepBytes, s.StepBytes, format.Size)},
		entry{"KV cache", format.With(marked(marks, monitor.FigureKVUsed, s.KVUsed, format.Fraction), " used")},
		entry{"preempted", format.Figure(s.Preemptions, format.Count)},
		entry{"energy", format.With(marked(marks, monitor.FigureTokensPerJoule, s.TokensPerJoule, format.Rate), " tokens a joule")},
		entry{"flags", strings.Join(s.Flags, " ")},
	))
	return append(append(lines, nil), entryLines(width, entries)...)
}

func ramEntries(s *monitor.Server) []entry {
	if s.MemoryBytes == nil || s.AnonymousBytes == nil {
		return nil
	}
	size := func(bytes int64) string { return format.Figure(maybe.NonZero(bytes), format.Size) }
	allocated, files, rest := ramParts(s)
	return known(
		entry{"  allocated", format.With(size(allocated), " of anonymous memory, which gets a process killed at a limit")},
		entry{"  files", format.With(size(files), " mapped, which the kernel can drop and read again")},
		entry{"  rest", format.With(size(rest), " of other cached files and the kernel's own memory")},
	)
}
