package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// KindLabel names an event's kind. A death's is in capitals.
func KindLabel(e *monitor.Event) string {
	label := strings.ReplaceAll(strings.TrimPrefix(string(e.Kind), "model_"), "_", " ")
	switch {
	case e.Kind == monitor.MemoryWarning:
		return "memory warning"
	case e.Kind == monitor.OffGPU:
		label = "off GPU"
	case e.IsDeath():
		label = strings.ToUpper(label)
	}
	if e.Confidence == monitor.Likely {
		return "likely " + label
	}
	return label
}

func kindInk(e *monitor.Event) draw.Ink {
	switch {
	case e.IsDeath():
		return draw.Bad
	case e.Kind == monitor.WentUp, e.Kind == monitor.ModelLoaded:
		return draw.Good
	case scene.Routine(e):
		return draw.Dim
	}
	return draw.Warn
}

// repeats says how often a folded event happened, if more than once.
func repeats(e *monitor.Event) string {
	if e.Count < 2 {
		return ""
	}
	return fmt.Sprintf(" ×%d", e.Count)
}

// gist is what happened, without the name of the server where the event has it apart.
func gist(e *monitor.Event) string { return cmp.Or(e.Summary, e.Message) }

func sentence(text string) string { return strings.TrimSuffix(text, ".") + "." }

// subject is whom an event is about: a server, with its host where there are several.
func (e *Env) subject(event *monitor.Event) string {
	switch {
	case event.Server != nil:
		return e.onHost(event.Host, *event.Server)
	case event.ServerID != nil:
		return e.onHost(event.Host, e.serverName(*event.ServerID))
	}
	return event.Host
}

// Sentence is an event's message, after its host where there are several.
func (e *Env) Sentence(event *monitor.Event) string {
	if event.ServerID == nil && event.Server == nil {
		return event.Message
	}
	return e.onHost(event.Host, event.Message)
}

// moment is an event's time, marked where it is only the latest that it can have been.
func (e *Env) moment(event *monitor.Event) string {
	if event.PostMortem != nil && event.PostMortem.Earliest != nil {
		return "by " + format.Clock(event.Time, e.Now())
	}
	return format.Clock(event.Time, e.Now())
}

func (e *Env) eventCells(event *monitor.Event) []draw.Line {
	ink := draw.Plain
	if scene.Routine(event) {
		ink = draw.Dim
	}
	return []draw.Line{
		draw.Say(draw.Faint, e.moment(event)),
		draw.Say(kindInk(event), KindLabel(event)+repeats(event)),
		draw.Say(draw.Dim, e.subject(event)),
		draw.Say(ink, gist(event)),
	}
}

// notableEvents counts those that are not routine.
func (e *Env) notableEvents() int {
	n := 0
	for i := range e.Events.All {
		if !scene.Routine(&e.Events.All[i]) {
			n++
		}
	}
	return n
}

// drawRecentEvents fills a panel. Routine events get only the room that the others leave.
func (e *Env) drawRecentEvents(c *draw.Canvas, panel draw.Rect) {
	if panel.H == 0 {
		return
	}
	const rowsEach = 3
	room := c.Panel(panel, draw.Ceiling, "events")
	most := room.H
	if room.W < sideScreen {
		most = (room.H + 1) / rowsEach
	}
	var picked []*monitor.Event
	for _, routine := range []bool{false, true} {
		for i := len(e.Events.All) - 1; i >= 0 && len(picked) < most; i-- {
			event := &e.Events.All[i]
			if scene.Routine(event) == routine && event.Kind != monitor.Gap {
				picked = append(picked, event)
			}
		}
	}
	slices.SortStableFunc(picked, func(a, b *monitor.Event) int { return b.Time.Compare(a.Time) })
	if len(picked) == 0 {
		c.Centre(room, draw.Say(draw.Faint, "Nothing has happened yet."))
	}
	for _, event := range picked {
		cells := e.eventCells(event)
		if room.W >= sideScreen {
			c.Write(room.CutTop(1), slices.Concat(draw.Fit(room.W, "  ", cells[:3]...), draw.Say(draw.Plain, "  "), cells[3]))
			continue
		}
		lines := draw.AtMost(rowsEach-1, draw.Wrap(room.W, draw.Say(draw.Plain, "  "), cells[3][0].Ink, gist(event)))
		if room.H < 2 {
			return
		}
		c.Write(room.CutTop(1), draw.Fit(room.W, "  ", cells[:3]...))
		c.WriteLines(room.CutTop(len(lines)), lines)
	}
}

// Events is the fifth view: what has happened, newest first, over what is known of the selected event.
type Events struct {
	*Env
	list                          list
	size, panel, heading, preview draw.Rect
	listed                        []*monitor.Event
	filter                        string
	onlyNotable                   bool
	// pinned is the event that the user picked, which stays selected as new ones come.
	pinned *monitor.Event
	lines  []draw.Line
}

// NewEvents returns the fifth view.
func NewEvents(env *Env) *Events { return &Events{Env: env} }

// Filter is the words that an event must have to be listed.
func (v *Events) Filter() string { return v.filter }

// SetFilter narrows the list.
func (v *Events) SetFilter(filter string) { v.filter = filter }

func sameEvent(a, b *monitor.Event) bool {
	if a.ID != "" {
		return a.ID == b.ID
	}
	return a.Kind == b.Kind && a.Time.Equal(b.Time) && a.Message == b.Message
}

// Arrange implements View.
func (v *Events) Arrange(width, height int) {
	v.size, v.listed = draw.Rect{W: width, H: height}, v.listed[:0]
	for i := range slices.Backward(v.Events.All) {
		event := &v.Events.All[i]
		hidden := v.onlyNotable && scene.Routine(event)
		if hidden || !scene.Matches(v.filter, event.Message, event.Host, string(event.Kind)) {
			continue
		}
		if v.pinned != nil && sameEvent(v.pinned, event) {
			v.list.at = len(v.listed)
		}
		v.listed = append(v.listed, event)
	}
	v.panel, v.preview = v.size, draw.Rect{}
	if len(v.listed) > 0 {
		v.preview = v.panel.CutBottom(max(height*2/5, height-max(len(v.listed), 4)-3))
	}
	var rows draw.Rect
	v.heading, rows = listRows(v.panel)
	v.list.arrange(rows, len(v.listed))
	if len(v.listed) > 0 {
		v.lines = v.eventLines(v.listed[v.list.at], min(v.preview.Inside().W, widestPage))
	}
}

// View implements View.
func (v *Events) View() string {
	c := v.Canvas
	c.Reset(v.size.W, v.size.H)
	var hidden draw.Line
	n := len(v.Events.All) - len(v.listed)
	if n > 0 {
		hidden = draw.Say(draw.Faint, fmt.Sprintf("%d hidden", n))
	}
	room := c.Panel(v.panel, draw.Accent, "events", v.list.place(), hidden)
	if len(v.listed) == 0 {
		text := "Nothing has happened yet."
		if n > 0 {
			text = "Every event is hidden."
		}
		c.Centre(room, draw.Say(draw.Dim, text))
		return c.Render(v.Theme)
	}
	columns := draw.Table{
		{Title: "TIME", Width: len(time.TimeOnly), Left: true}, {Title: "EVENT", Width: 5, Left: true},
		{Title: "SERVER", Width: 6, Left: true}, {Title: "WHAT", Width: 8, Wanted: room.W, Left: true},
	}
	var rows [][]draw.Line
	v.list.each(func(i int, _ draw.Rect) {
		cells := v.eventCells(v.listed[i])
		cells[2][0].Text = draw.ShortenName(cells[2][0].Text, max(18, room.W/4))
		for j := range 3 {
			columns[j].Width = max(columns[j].Width, cells[j].Width())
		}
		rows = append(rows, cells)
	})
	columns.FitTo(v.heading.W)
	c.Titles(v.heading, columns)
	for y, cells := range rows {
		c.Cells(v.list.rows.Row(y), columns, cells...)
	}
	v.list.highlight(c)

	selected := v.listed[v.list.at]
	var more draw.Line
	if len(v.lines) > v.preview.Inside().H {
		more = draw.Say(draw.Faint, "enter shows all")
	}
	c.WriteLines(c.Panel(v.preview, kindInk(selected), eventTitle(selected), more), v.lines)
	return c.Render(v.Theme)
}

func (v *Events) pin() {
	v.pinned = nil
	if v.list.at > 0 {
		v.pinned = new(*v.listed[v.list.at])
	}
}

func (v *Events) open() {
	v.pinned = new(*v.listed[v.list.at])
	v.OpenEvent(*v.pinned)
}

// Actions implements View.
func (v *Events) Actions() []Action {
	word := "hide routine"
	if v.onlyNotable {
		word = "show all"
	}
	toggle := On(KeyRoutine, word, func() { v.onlyNotable = !v.onlyNotable })
	if len(v.listed) == 0 {
		return []Action{toggle}
	}
	return []Action{
		v.list.moving(v.pin),
		On(KeyOpen, "details", v.open),
		Start(KeyGoTo, "go to its moment", func() tea.Cmd { return v.GoTo(*v.listed[v.list.at]) }),
		toggle,
	}
}

// Point implements View.
func (v *Events) Point(p Pointer) tea.Cmd {
	moved, open := v.list.point(p)
	if moved {
		v.pin()
	}
	if open {
		v.open()
	}
	return nil
}

// NameOf is what to call the server of an event, which may be gone.
func NameOf(e *monitor.Event) string { return maybe.Or(e.Server, maybe.Or(e.ServerID, "")) }
