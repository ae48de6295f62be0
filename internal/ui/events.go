package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// maxEvents bounds the list; deaths are the last to go.
const maxEvents = 1000

func isDeath(e *monitor.Event) bool {
	return e.Kind == monitor.OOMKill || e.Kind == monitor.GPUOOM || e.Kind == monitor.Crash
}

// eventsFrom is the place of the first event that is not before t.
func (m *model) eventsFrom(t time.Time) int {
	at, _ := slices.BinarySearchFunc(m.events, t, func(e monitor.Event, t time.Time) int { return e.Time.Compare(t) })
	return at
}

// vague says that only a count or a flag tells of a death.
func vague(e monitor.Event) bool { return e.PostMortem != nil && e.PostMortem.Earliest != nil }

// addUntold lists once what history and the monitor both tell of.
func (m *model) addUntold(events []monitor.Event) {
	for _, e := range monitor.Untold(m.events, events) {
		m.addEvent(e)
	}
}

// addEvent keeps the list in order of time.
func (m *model) addEvent(e monitor.Event) {
	at := m.eventsFrom(e.Time.Add(1))
	reading := m.view == pageView && m.page.from == eventsView
	if (reading || m.view == eventsView && m.list.at > 0) && at > len(m.events)-1-m.list.at {
		m.list.at++ // the selection stays on its event
	}
	m.events = slices.Insert(m.events, at, e)
	if len(m.events) > maxEvents {
		old := max(0, slices.IndexFunc(m.events[:maxEvents/2], func(e monitor.Event) bool { return !isDeath(&e) }))
		m.events = slices.Delete(m.events, old, old+1)
	}
}

// moment is an event's time, marked where it is only the latest that it can have been.
func (m *model) moment(e *monitor.Event) string {
	if vague(*e) {
		return "by " + clock(e.Time, m.shown.Time)
	}
	return clock(e.Time, m.shown.Time)
}

func kindLabel(e *monitor.Event) string {
	label := strings.ReplaceAll(strings.TrimPrefix(string(e.Kind), "model_"), "_", " ")
	switch {
	case e.Kind == monitor.MemoryWarning:
		return "memory"
	case !isDeath(e):
		return label
	case e.Confidence == monitor.Likely:
		return "likely " + strings.ToUpper(label)
	}
	return strings.ToUpper(label)
}

func kindInk(e *monitor.Event) ink {
	switch e.Kind {
	case monitor.OOMKill, monitor.GPUOOM, monitor.Crash:
		return bad
	case monitor.MemoryWarning, monitor.Slow, monitor.WentDown, monitor.Restart, monitor.Reboot:
		return warn
	case monitor.WentUp, monitor.ModelLoaded:
		return good
	}
	return dim
}

// named splits a message into its server's name, as the table has it, and the rest with the colon or space
// before it. A message begins with a name, which is all there is to go by once the server has no row.
func (m *model) named(e *monitor.Event) (name, rest string) {
	if i := slices.IndexFunc(m.shown.Servers, func(s monitor.Server) bool { return s.ID == maybe.Or(e.ServerID, "") }); i >= 0 {
		s := &m.shown.Servers[i]
		for _, lead := range [...]string{s.Name, maybe.Or(s.Container, s.Name)} {
			if rest, ok := strings.CutPrefix(e.Message, lead); ok && (strings.HasPrefix(rest, ": ") || lead == s.Name && strings.HasPrefix(rest, " ")) {
				return s.Name, rest
			}
		}
		return s.Name, ": " + e.Message
	}
	for _, after := range [...]string{" is " + kindLabel(e), " " + kindLabel(e) + " ", ": "} {
		if name, _, ok := strings.Cut(e.Message, after); ok && (e.ServerID != nil || isDeath(e)) && !strings.Contains(name, ": ") {
			return name, e.Message[len(name):]
		}
	}
	return "", ": " + e.Message
}

// about is named, with the host where there are several.
func (m *model) about(e *monitor.Event) (who, rest string) {
	if who, rest = m.named(e); len(m.shown.Hosts) > 1 {
		if after, ok := strings.CutPrefix(e.Message, e.Host); ok && who == "" && (strings.HasPrefix(after, ": ") || strings.HasPrefix(after, " ")) {
			return e.Host, after
		}
		who = strings.TrimSpace(e.Host + " " + who)
	}
	return who, rest
}

func (m *model) sentence(e *monitor.Event) string {
	who, rest := m.about(e)
	return strings.TrimPrefix(who+rest, ": ")
}

// listed keeps gaps to the list of events: on the main view, every start would bring one.
func (m *model) listed(e *monitor.Event) bool { return m.view == eventsView || e.Kind != monitor.Gap }

// hasNews is false where the newest event is from before the start, and no death.
func (m *model) hasNews() bool {
	for i := range slices.Backward(m.events) {
		if e := &m.events[i]; m.listed(e) {
			return isDeath(e) || !e.Time.Before(m.began)
		}
	}
	return false
}

func (m *model) countListed() (n int) {
	for i := range m.events {
		if m.listed(&m.events[i]) {
			n++
		}
	}
	return n
}

// eventLines gives up to n events in columns, newest first, after skipping some.
func (m *model) eventLines(skip, n int) []line {
	var lines []line
	var widths [3]int
	for i := len(m.events) - 1 - skip; i >= 0 && len(lines) < n; i-- {
		e := &m.events[i]
		if !m.listed(e) {
			continue
		}
		who, what := m.about(e)
		if what = strings.TrimPrefix(what, ":")[1:]; who != "" { // the label has said this much
			what = strings.TrimPrefix(strings.TrimPrefix(what, "is "+kindLabel(e)+": "), kindLabel(e)+" ")
			what = strings.TrimSuffix(what, "is "+kindLabel(e))
		}
		l := line{{faint, m.moment(e)}, {kindInk(e), kindLabel(e)}, {dim, middleCut(who, max(18, m.width/4-2))}, {plain, what}}
		for j := range widths {
			widths[j] = max(widths[j], width(l[j].text))
		}
		lines = append(lines, l)
	}
	for _, l := range lines {
		l[0].text = padLeft(l[0].text, widths[0])
		for j, w := range widths {
			if l[j].text != "" {
				l[j].text = padRight(l[j].text, w) + "  "
			}
		}
	}
	return lines
}

func (m *model) drawEvents(panel area) {
	var more line
	if n := m.countListed() - (panel.h - 2); n > 0 {
		more = say(faint, fmt.Sprintf("%d earlier", n))
	}
	a := panel.panel(dim, "events", more)
	a.writeLines(m.eventLines(0, a.h))
}

func (m *model) drawEventList(panel area) {
	if e := m.eventInView(); e != nil {
		panel = panel.caption(2, wrap(panel.w-2, nil, plain, m.sentence(e)))
	}
	m.list.draw(panel, "events", "Nothing has happened yet.", len(m.events), nil, m.eventLines)
}

// eventInView is the event that is selected in the list, or that the page tells of.
func (m *model) eventInView() *monitor.Event {
	if m.view == pageView {
		return m.page.event
	}
	if len(m.events) == 0 {
		return nil
	}
	return &m.events[max(0, len(m.events)-1-m.list.at)]
}

func hasEvent(m *model) bool { return m.eventInView() != nil }

func (m *model) goToEvent(int) {
	e := m.eventInView()
	m.view = mainView
	if e.ServerID != nil {
		m.table.selected, m.table.chosen, m.table.gone = timeline.Key{Server: *e.ServerID, Model: maybe.Or(e.Model, "")}, true, nil
		if live(m) && !slices.ContainsFunc(m.shown.Servers, func(s monitor.Server) bool { return s.ID == *e.ServerID }) {
			name, _ := m.named(e)
			m.table.gone = &monitor.Server{
				ID: *e.ServerID, Name: cmp.Or(name, strings.TrimPrefix(*e.ServerID, e.Host+"/")), Host: e.Host, Model: e.Model,
				State: monitor.Down, Problem: new("no longer watched"),
			}
		}
		m.setFilter("")
	}
	if m.options.Player != nil {
		m.options.Player.Seek(e.Time.Add(-5 * time.Second))
		return
	}
	// The closest zoom that there are readings for.
	age := m.shown.Time.Sub(e.Time)
	for m.window.zoom = 0; m.options.Detail == nil && m.window.zoom < len(steps)-1 && m.window.step() < timeline.Resolution(age); {
		m.window.zoom++
	}
	m.window.centre(e.Time, m.shown.Time)
}
