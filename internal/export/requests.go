package export

import (
	"io"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
)

// RequestTable writes requests one a line, under one heading. Its columns only ever widen, so later lines can follow.
type RequestTable struct {
	widths map[int]int
}

var requestTitles = []string{"STARTED", "SERVER", "MODEL", "CALLER", "OUTCOME", "PROMPT", "CACHED", "REPLY", "WAIT", "TTFT", "TOTAL", "TOK/S"}

const requestTextColumns = 5

// Write adds lines, each with its notes at its end.
func (t *RequestTable) Write(w io.Writer, list []monitor.Request) error {
	if len(list) == 0 {
		return nil
	}
	var rows [][]string
	var notes []string
	if t.widths == nil {
		t.widths = map[int]int{}
		rows, notes = append(rows, requestTitles), append(notes, "")
	}
	for i := range list {
		rows, notes = append(rows, requestRow(&list[i])), append(notes, noteCodes(&list[i]))
	}
	table := text.Table{Rows: rows, FiguresFrom: requestTextColumns, Widths: t.widths}
	var b strings.Builder
	for i, line := range table.Lines() {
		b.WriteString(line + notes[i] + "\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func noteCodes(r *monitor.Request) string {
	var codes strings.Builder
	for _, note := range r.Notes {
		codes.WriteString("  " + string(note.Code))
	}
	return codes.String()
}

func requestRow(r *monitor.Request) []string {
	mark := func(figure monitor.Figure, text string) string {
		return tilde(slices.Contains(r.Estimated, figure), text)
	}
	caller := unknown
	if r.Caller != nil {
		caller = r.Caller.Name
	}
	return []string{
		r.Started.Local().Format(time.DateTime), r.ServerID, maybe.Or(r.Model, unknown), caller, string(r.State),
		mark(monitor.FigurePromptTokens, count(r.PromptTokens)), mark(monitor.FigureCachedTokens, count(r.CachedTokens)),
		mark(monitor.FigureGenTokens, count(r.GenTokens)), mark(monitor.FigureQueueMs, maybe.Format(r.QueueMs, millis, unknown)),
		mark(monitor.FigureTTFTMs, maybe.Format(r.TTFTMs, millis, unknown)), mark(monitor.FigureTotalMs, maybe.Format(r.TotalMs, millis, unknown)),
		mark(monitor.FigureDecodeTokS, maybe.Format(r.DecodeTokS, format.Number, unknown)),
	}
}
