package export

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
)

// The table is ASCII but for names, as it often ends in a file or a pipe.
const unknown = "-"

// oldKills is how many kills from over a minute ago a table lists.
const oldKills = 3

// Table writes a snapshot as plain text: hosts, servers, what is wrong, and new events.
func Table(w io.Writer, s monitor.Snapshot) error {
	var b strings.Builder
	for _, h := range s.Hosts {
		writeHost(&b, h, s.Time)
	}
	if len(s.Servers) > 0 {
		writeServers(&b, s)
	} else if !slices.ContainsFunc(s.Hosts, func(h monitor.Host) bool { return h.Problem != nil }) {
		b.WriteString("No server found. Name one, as in: llmtop 8080\n")
	}
	// A kernel's log can hold dozens of old kills, which would bury the table.
	old := slices.IndexFunc(s.Events, func(e monitor.Event) bool { return e.PostMortem == nil || s.Time.Sub(e.Time) < time.Minute })
	if old < 0 {
		old = len(s.Events)
	}
	left := max(old-oldKills, 0)
	if left > 0 {
		fmt.Fprintf(&b, "Earlier kills (%d): llmtop events\n", left)
	}
	for _, e := range s.Events[left:] {
		where := ""
		if len(s.Hosts) > 1 {
			where = " on " + e.Host
		}
		fmt.Fprintf(&b, "%s %s%s: %s\n", e.Time.Local().Format(time.DateTime), e.Kind, where, withCount(e))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func writeHost(b *strings.Builder, h monitor.Host, at time.Time) {
	fmt.Fprintf(b, "%s  %s", at.Local().Format(time.TimeOnly), h.Name)
	if h.Problem != nil {
		fmt.Fprintf(b, "  down: %s\n", *h.Problem)
		return
	}
	fmt.Fprintf(b, "  CPU %s  RAM %s/%s", percent(h.CPUPercent), size(h.MemoryUsedBytes), size(h.MemoryTotalBytes))
	if h.SwapTotalBytes != nil && *h.SwapTotalBytes > 0 {
		fmt.Fprintf(b, "  swap %s/%s", size(h.SwapUsedBytes), size(h.SwapTotalBytes))
	}
	for _, g := range h.GPUs {
		fmt.Fprintf(b, "  GPU%d %s %s %s/%s", g.Index, g.Name, percent(g.BusyPercent), size(g.MemoryUsedBytes), size(g.MemoryTotalBytes))
	}
	b.WriteByte('\n')
}

func writeServers(b *strings.Builder, s monitor.Snapshot) {
	rows := [][]string{{"SERVER", "MODEL", "STATE", "TOK/S", "CEILING", "PROMPT/S", "SLOTS", "QUEUE", "CPU", "RAM", "VRAM"}}
	var remarks []string
	about := map[string][]string{}
	for _, e := range s.Servers {
		name, model := e.Name, maybe.Or(e.Model, unknown)
		if len(s.Hosts) > 1 {
			name = e.Host + " " + name
		}
		slots := marked(e, monitor.FigureSlotsBusy, count(e.SlotsBusy))
		if e.SlotsTotal != nil {
			slots += "/" + count(e.SlotsTotal)
		}
		rows = append(rows, []string{
			name, model, string(e.State), rate(e, monitor.FigureDecodeTokS, e.DecodeTokS),
			// TOK/S is of all streams together, and so is its ceiling.
			rate(e, monitor.FigureCeilingAllTokS, e.CeilingAllTokS),
			rate(e, monitor.FigurePromptTokS, e.PromptTokS), slots, marked(e, monitor.FigureQueued, count(e.Queued)),
			percent(e.CPUPercent), size(e.MemoryBytes), marked(e, monitor.FigureGPUMemoryBytes, size(e.GPUMemoryBytes)),
		})
		for _, remark := range remarksOn(e) {
			if about[remark] == nil {
				remarks = append(remarks, remark)
			}
			if !slices.Contains(about[remark], name) {
				about[remark] = append(about[remark], name)
			}
		}
	}
	table := text.Table{Rows: rows, FiguresFrom: 3}
	table.DropIfAll(unknown, "CEILING", "PROMPT/S", "QUEUE", "VRAM") // which lets most tables fit in 80 columns
	b.WriteString(table.String())
	for _, remark := range remarks {
		b.WriteString(strings.Join(about[remark], ", ") + ": " + remark + "\n")
	}
}

func remarksOn(e monitor.Server) (remarks []string) {
	if e.Problem != nil {
		remarks = append(remarks, *e.Problem)
	}
	if e.Verdict != nil {
		remarks = append(remarks, e.Verdict.Message)
	}
	for _, note := range e.Notes {
		remarks = append(remarks, note.Message)
	}
	return remarks
}

func rate(e monitor.Server, key monitor.Figure, v *float64) string {
	switch {
	case v == nil:
		return unknown
	case *v == 0:
		return "0"
	}
	return marked(e, key, fmt.Sprintf("%.1f", *v))
}

// marked puts a ~ before a figure that is an estimate.
func marked(e monitor.Server, key monitor.Figure, text string) string {
	return tilde(slices.Contains(e.Estimated, key), text)
}

func size(bytes *int64) string {
	return maybe.Format(bytes, func(n int64) string { return format.ShortSize(float64(n)) }, unknown)
}

func count(n *int64) string { return maybe.Format(n, format.Whole, unknown) }

func percent(v *float64) string { return maybe.Format(v, format.Percent, unknown) }
