package export

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
	"llmtop/internal/usage"
)

// Usage writes sums as a table. Columns that no line has a figure for are left out.
func Usage(w io.Writer, lines []usage.Line) error {
	if len(lines) == 0 {
		return nil
	}
	rows := [][]string{{
		strings.ToUpper(string(lines[0].By)), "REQUESTS", "FAILED", "PROMPT", "CACHED", "REPLY",
		"TTFT P50", "P90", "P99", "BUSY", "RECOMPUTED", "ENERGY", "IDLE", "COST", "RECORDED",
	}}
	for i := range lines {
		rows = append(rows, usageRow(&lines[i]))
	}
	table := text.Table{Rows: rows, FiguresFrom: 1}
	table.DropIfAll(unknown, "RECOMPUTED", "ENERGY", "IDLE", "COST")
	_, err := io.WriteString(w, table.String())
	return err
}

func usageRow(l *usage.Line) []string {
	mark := func(figure usage.Figure, text string) string {
		return tilde(slices.Contains(l.Estimated, figure), text)
	}
	firstTokens := []string{unknown, unknown, unknown}
	if p := l.TTFTMs; p != nil {
		for i, ms := range []float64{p.P50, p.P90, p.P99} {
			firstTokens[i] = mark(usage.FigureTTFTMs, millis(ms))
		}
	}
	recomputed := unknown
	if maybe.Value(l.RecomputedSeconds) > 0 {
		recomputed = length(*l.RecomputedSeconds)
	}
	return []string{
		groupName(l), mark(usage.FigureRequests, count(l.Requests)), count(l.Failed),
		mark(usage.FigurePromptTokens, count(l.PromptTokens)), mark(usage.FigureCachedTokens, count(l.CachedTokens)),
		mark(usage.FigureGenTokens, count(l.GenTokens)), firstTokens[0], firstTokens[1], firstTokens[2],
		mark(usage.FigureBusySeconds, maybe.Format(l.BusySeconds, length, unknown)), recomputed,
		mark(usage.FigureEnergyWh, maybe.Format(l.EnergyWh, energy, unknown)), maybe.Format(l.IdleEnergyWh, energy, unknown),
		mark(usage.FigureCost, maybe.Format(l.Cost, money, unknown)), recorded(l.RecordedShare),
	}
}

func groupName(l *usage.Line) string {
	if l.By == usage.ByHour {
		return l.From.Local().Format("2006-01-02 15:00")
	}
	return maybe.Or(l.Group, "(unknown)")
}

func tilde(estimate bool, text string) string {
	if estimate && text != unknown {
		return "~" + text
	}
	return text
}

// millis has no space in it, so that awk sees one field.
func millis(ms float64) string { return strings.ReplaceAll(format.Latency(ms), " ", "") }

func length(seconds float64) string {
	whole := time.Duration(min(seconds, 1e9) * float64(time.Second)).Round(time.Second)
	switch {
	case whole < time.Minute:
		return fmt.Sprintf("%.1fs", seconds)
	case whole < time.Hour:
		return whole.String()
	}
	return strings.TrimSuffix(whole.Round(time.Minute).String(), "0s")
}

func energy(wh float64) string {
	if wh >= 999.5 {
		return format.Number(wh/1000) + "kWh"
	}
	return format.Number(wh) + "Wh"
}

func money(v float64) string {
	if v > 0 && v < 0.1 {
		return fmt.Sprintf("%.4f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

func recorded(share float64) string {
	if share < 0.005 {
		return "<1%"
	}
	return format.Fraction(share)
}
