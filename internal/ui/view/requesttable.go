package view

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/misses"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// The columns of the requests' table.
const (
	reqTime = iota
	reqServer
	reqCaller
	reqState
	reqPrompt
	reqCached
	reqWait
	reqFirstToken
	reqReply
	reqSpeed
	reqTook
	reqContext
	reqPhases
	reqNote
	requestColumns
)

// A bar's whole width stands for at least this much, so that short requests look short.
const leastPromptScale, leastTimeScaleMs = 500, 2000

// requestTable lists requests, in the first view and in the third.
type requestTable struct {
	*Env
	list    list
	heading draw.Rect
	columns draw.Table
	// listed are places in the scene's requests.
	listed []int32
	// selected is the id of a row that the user picked, and "" while the newest is selected.
	selected string
	inView   []monitor.Request
	// The bars' scales are those of the longest prompt in view, and of the longest request.
	longestPrompt, longestMs float64
}

func servedBy(r *monitor.Request, s *monitor.Server) bool {
	anyModel := r.Model == nil || s.Model == nil
	return r.ServerID == s.ID && (anyModel || *r.Model == *s.Model)
}

// collect lists up to limit requests that match.
func (t *requestTable) collect(limit int, match func(*monitor.Request) bool) {
	t.listed = t.listed[:0]
	verdicts := map[*monitor.Request]bool{}
	for i := 0; i < t.Requests.Len() && len(t.listed) < limit; i++ {
		r := t.Requests.At(i)
		matches, seen := verdicts[r.Shared]
		if !seen {
			matches = match(r.Shared)
			verdicts[r.Shared] = matches
		}
		if !matches {
			continue
		}
		if r.ID == t.selected {
			t.list.at = len(t.listed)
		}
		t.listed = append(t.listed, int32(i))
	}
}

func (t *requestTable) at(row int) *scene.Request { return t.Requests.At(int(t.listed[row])) }

// pin keeps the selection on its request as new ones come, unless it is the newest.
func (t *requestTable) pin() {
	t.selected = ""
	if t.list.at > 0 {
		t.selected = t.at(t.list.at).ID
	}
}

func (t *requestTable) arrange(heading, rows draw.Rect, withServer bool) {
	t.heading = heading
	t.list.arrange(rows, len(t.listed))
	t.inView = t.inView[:0]
	t.list.each(func(i int, _ draw.Rect) { t.inView = append(t.inView, t.at(i).Whole()) })
	t.columns = append(t.columns[:0], draw.Table{
		reqTime:       {Title: "TIME", Width: 8, Left: true, Spare: 5},
		reqServer:     {Title: "SERVER", Width: 12, Wanted: 18, Left: true, Spare: 4, Hidden: !withServer},
		reqCaller:     {Title: "CALLER", Width: 9, Left: true},
		reqState:      {Title: "STATE", Width: 10, Left: true},
		reqPrompt:     {Title: "PROMPT", Width: 12, Wanted: 24, Left: true},
		reqCached:     {Title: "CACHED", Width: 6, Spare: 2},
		reqWait:       {Title: "WAIT", Width: 7, Spare: 7, Hidden: rows.W < 125},
		reqFirstToken: {Title: "FIRST TOKEN", Width: 16},
		reqReply:      {Title: "REPLY", Width: 5},
		reqSpeed:      {Title: "TOK/S", Width: 5, Spare: 1},
		reqTook:       {Title: "TOOK", Width: 7, Spare: 6, Hidden: rows.W < 115 || (withServer && rows.W < 135)},
		reqContext:    {Title: "CONTEXT", Width: 7, Wanted: 12, Spare: 3},
		reqPhases:     {Title: "TIME SPENT", Width: 12, Wanted: 200, Left: true, Spare: 8, Hidden: rows.W < 140},
		reqNote:       {Title: "NOTE", Width: 30, Wanted: 200, Left: true, Spare: 9, Hidden: true},
	}...)
	t.longestPrompt, t.longestMs = leastPromptScale, leastTimeScaleMs
	for i := range t.inView {
		r, caller := &t.inView[i], &t.columns[reqCaller]
		caller.Wanted = max(caller.Wanted, min(draw.Width(callerName(r)), 24))
		t.longestPrompt = max(t.longestPrompt, draw.RoundUp(float64(maybe.Or(r.PromptTokens, 0))))
		t.longestMs = max(t.longestMs, draw.RoundUp(elapsedMs(r, t.Now())))
		if len(r.Notes) > 0 && rows.W >= 175 {
			t.columns[reqNote].Hidden = false
		}
		if !format.SameDay(r.Started, t.Now()) {
			t.columns[reqTime].Width = len("Jan 12 15:04:05")
		}
	}
	t.columns.FitTo(rows.W)
}

func (t *requestTable) draw(c *draw.Canvas) {
	c.Titles(t.heading, t.columns)
	t.list.each(func(i int, row draw.Rect) {
		cells := t.cellsOf(&t.inView[i-t.list.top])
		c.Cells(row, t.columns, cells[:]...)
	})
}

func callerName(r *monitor.Request) string {
	if r.Caller == nil {
		return format.Unknown
	}
	return r.Caller.Name
}

func (e *Env) serverName(id string) string {
	s := e.ServerByID(id)
	if s == nil {
		return id
	}
	return s.Name
}

func stateInk(state requests.State) draw.Ink {
	switch state {
	case requests.Queued:
		return draw.Warn
	case requests.Prompt:
		return draw.Prompt
	case requests.Decode:
		return draw.Decode
	case requests.Failed:
		return draw.Bad
	}
	return draw.Faint
}

func requestState(r *monitor.Request) draw.Line {
	if slices.Contains(r.Estimated, monitor.FigureState) {
		return draw.Say(stateInk(r.State), "~"+string(r.State))
	}
	return draw.Say(stateInk(r.State), string(r.State))
}

func (t *requestTable) cellsOf(r *monitor.Request) [requestColumns]draw.Line {
	ink, name := draw.Dim, draw.Plain
	if !r.State.Ended() {
		ink, name = draw.Plain, draw.Strong
	}
	marks := r.Estimated
	cells := [requestColumns]draw.Line{
		reqTime:       draw.Say(draw.Faint, format.Clock(r.Started, t.Now())),
		reqCaller:     numeric(name, callerName(r)),
		reqState:      requestState(r),
		reqFirstToken: firstTokenCell(r, t.Now(), ink),
	}
	if !t.columns[reqServer].Hidden {
		cells[reqServer] = draw.Say(draw.Dim, draw.ShortenName(t.serverName(r.ServerID), t.columns[reqServer].Width))
	}
	if !t.columns[reqPhases].Hidden {
		cells[reqPhases] = draw.Bar(t.columns[reqPhases].Width, t.longestMs, t.phaseParts(r, t.swatch)...)
	}
	if len(r.Notes) > 0 {
		cells[reqNote] = draw.Say(draw.Dim, r.Notes[0].Message)
	}
	if r.State == requests.Queued {
		return cells
	}
	cells[reqPrompt] = t.promptCell(r, ink)
	cells[reqCached] = cachedCell(r)
	cells[reqWait] = numeric(ink, marked(marks, monitor.FigureQueueMs, r.QueueMs, format.Millis))
	cells[reqContext] = contextCell(r, t.columns[reqContext].Width, ink)
	if r.State != requests.Prompt {
		cells[reqReply] = numeric(ink, marked(marks, monitor.FigureGenTokens, r.GenTokens, format.Count))
		cells[reqSpeed] = numeric(name, marked(marks, monitor.FigureDecodeTokS, r.DecodeTokS, format.Rate))
	}
	if r.State.Ended() {
		cells[reqTook] = numeric(ink, marked(marks, monitor.FigureTotalMs, r.TotalMs, format.Millis))
	}
	return cells
}

// promptCell is a bar while the prompt is being read, or else what is known of its progress.
// Afterwards it is the prompt's length, with a bar of what was cached and what was computed.
func (t *requestTable) promptCell(r *monitor.Request, ink draw.Ink) draw.Line {
	width := t.columns[reqPrompt].Width
	length := marked(r.Estimated, monitor.FigurePromptTokens, r.PromptTokens, format.Count)
	if r.State != requests.Prompt {
		const figureWidth = len("~99.9k ")
		cached := float64(maybe.Or(r.CachedTokens, 0))
		bar := draw.Bar(width-figureWidth, t.longestPrompt,
			draw.Part{Ink: contextInks[0], Size: cached, Glyph: t.swatch(0)},
			draw.Part{Ink: draw.Prompt.Shade(2), Size: float64(maybe.Or(r.PromptTokens, 0)) - cached, Glyph: t.swatch(1)})
		return append(numeric(ink, length).Add(ink, draw.PadLeft("", figureWidth-draw.Width(length))), bar...)
	}
	if r.PromptProgress == nil {
		pace := marked(r.Estimated, monitor.FigurePromptTokS, r.PromptTokS, format.Rate)
		done := fact("", format.Figure(r.ComputedTokens, format.Count), " so far")
		if maybe.Or(r.ComputedTokens, 0) == 0 { // a server tells of its progress a batch at a time
			done = draw.Say(draw.Dim, "reading")
		}
		return draw.Fit(width, " · ", done, fact("", pace, "/s"), fact("of ", length, ""))
	}
	words := draw.Say(draw.Strong, marked(r.Estimated, monitor.FigurePromptProgress, r.PromptProgress, format.Fraction))
	const wordsWidth = len(" ~39% of 31.5k")
	if width < wordsWidth+4 {
		return slices.Concat(draw.Meter(width-5, *r.PromptProgress, draw.Prompt), draw.Say(draw.Plain, " "), words)
	}
	return slices.Concat(draw.Meter(width-wordsWidth, *r.PromptProgress, draw.Prompt), draw.Say(draw.Plain, " "), words, fact(" of ", length, ""))
}

var missCauses = []misses.Cause{misses.PrefixChanged, misses.SlotTaken, misses.Reloaded, misses.CannotResume, misses.ContextCut}

// missed is true from the moment that a miss has its note. The time that it cost is known only at its end.
func missed(r *monitor.Request) bool {
	noted := slices.ContainsFunc(r.Notes, func(n sample.Note) bool { return slices.Contains(missCauses, misses.Cause(n.Code)) })
	return noted || maybe.Or(r.RecomputedSeconds, 0) > 0
}

func cachedCell(r *monitor.Request) draw.Line {
	if missed(r) {
		return draw.Say(draw.Bad, "miss")
	}
	if r.CachedTokens == nil || r.PromptTokens == nil {
		return draw.Say(draw.Faint, format.Unknown)
	}
	share, ink := format.Share(r.CachedTokens, r.PromptTokens), draw.Faint
	if share >= 0.5 {
		ink = draw.Good
	}
	return draw.Say(ink, marked(r.Estimated, monitor.FigureCachedTokens, &share, format.Fraction))
}

func firstTokenCell(r *monitor.Request, now time.Time, ink draw.Ink) draw.Line {
	soFar := format.Seconds(now.Sub(r.Started).Seconds())
	switch {
	case r.State == requests.Queued:
		return draw.Say(draw.Warn, "waiting "+soFar)
	case r.State == requests.Prompt && r.SecondsLeft != nil:
		left := marked(r.Estimated, monitor.FigureSecondsLeft, r.SecondsLeft, format.Seconds)
		return draw.Say(draw.Dim, soFar+", ").Add(draw.Prompt, left+" left")
	case r.State == requests.Prompt:
		return draw.Say(draw.Prompt, soFar).Add(draw.Dim, " so far")
	}
	return numeric(ink, marked(r.Estimated, monitor.FigureTTFTMs, r.TTFTMs, format.Millis))
}

func contextCell(r *monitor.Request, width int, ink draw.Ink) draw.Line {
	figure := marked(r.Estimated, monitor.FigureContextUsed, r.ContextUsed, format.Fraction)
	if r.ContextUsed == nil {
		return numeric(ink, figure)
	}
	var bar draw.Line
	if width >= 10 {
		bar = draw.Meter(width-5, *r.ContextUsed, draw.Pressure(*r.ContextUsed, draw.Context))
	}
	return bar.Add(draw.Pressure(*r.ContextUsed, ink), draw.PadLeft(figure, 5))
}
