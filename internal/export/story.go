package export

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
)

// withCount is an event's message, and how often it happened if it stands for repeats.
func withCount(e monitor.Event) string {
	if e.Count < 2 {
		return e.Message
	}
	return fmt.Sprintf("%s (×%d)", e.Message, e.Count)
}

// Story writes an event on one line, and under it all that is known of it.
func Story(e monitor.Event) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s  %s  %s  %s\n", e.Time.Local().Format(time.DateTime), e.Host, strings.ToUpper(strings.ReplaceAll(string(e.Kind), "_", " ")), withCount(e))
	field := func(name string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				fmt.Fprintf(&b, "    %-12s%s\n", name, strings.TrimSpace(line))
				name = ""
			}
		}
	}
	p := e.PostMortem
	if p == nil {
		return b.String()
	}
	field("victim", p.Victim)
	field("cause", string(p.Cause))
	field("confidence", string(e.Confidence))
	if p.Earliest != nil {
		field("when", "after "+p.Earliest.Local().Format(time.DateTime))
	}
	if p.LimitBytes != nil {
		field("limit", format.Size(*p.LimitBytes))
	}
	if n := len(p.Memory); n > 0 {
		field("memory", slices.Compact([]string{memoryBefore(e.Time, p.Memory[0]), memoryBefore(e.Time, p.Memory[n-1])})...)
	}
	field("doing", doing(e))
	if p.Restarts != nil {
		field("restarts", fmt.Sprint(*p.Restarts))
	}
	field("flags", strings.Join(p.Flags, " "))
	// The kernel's lines follow in full.
	field("evidence", slices.DeleteFunc(slices.Clone(e.Evidence), func(line string) bool {
		return slices.ContainsFunc(p.KernelLines, func(logged string) bool { return strings.HasSuffix(line, logged) })
	})...)
	field("kernel", p.KernelLines...)
	field("log", p.LogTail...)
	field("advice", e.Steps()...)
	return b.String() + "\n"
}

func memoryBefore(death time.Time, m monitor.MemoryPoint) string {
	text := format.Size(m.Bytes)
	if m.AnonymousBytes != nil {
		text += " (" + format.Size(*m.AnonymousBytes) + " anonymous)"
	}
	return fmt.Sprintf("%s, %.0f s before", text, death.Sub(m.Time).Seconds())
}

func doing(e monitor.Event) string {
	var parts []string
	p := e.PostMortem
	if p.State != nil {
		parts = append(parts, string(*p.State))
	}
	if e.Model != nil {
		parts = append(parts, *e.Model)
	}
	if p.ContextTokens != nil {
		parts = append(parts, fmt.Sprint(*p.ContextTokens, " tokens of context"))
	}
	if p.SlotsBusy != nil && p.SlotsTotal != nil {
		parts = append(parts, fmt.Sprint(*p.SlotsBusy, " of ", *p.SlotsTotal, " slots busy"))
	}
	return strings.Join(parts, ", ")
}
