package ui

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// view is what fills the screen between the header and the keys.
type view uint8

const (
	mainView view = 1 << iota
	eventsView
	pageView
	runsView
)

// kept are the figures that come now and then, and stay on screen in between.
type kept struct{ prompt, ttft *float64 }

// resized is the terminal's new size.
type resized struct{ w, h int }

// result is how an action, run off the loop, changes the model.
type result func(*model) tea.Cmd

type model struct {
	ctx      context.Context
	options  Options
	commands []command
	send     func(tea.Msg)
	jobs     sync.WaitGroup

	// latest is the newest snapshot, and shown the one on screen: they differ in a pause.
	latest, shown *monitor.Snapshot
	// sought is where a recording was last sent, until it is there: quick presses add up.
	sought time.Time
	// began is the time of the first live snapshot.
	began  time.Time
	past   timeline.Timeline
	detail detail
	events []monitor.Event
	// alarms are the deaths that the user has not dismissed.
	alarms []monitor.Event
	kept   map[timeline.Key]kept

	view   view
	table  table
	window window
	list   list
	page   page
	paused bool
	speed  float64
	notice notice
	dialog *dialog
	filter *textinput.Model
	form   form
	sweep  *sweep
	runs   runs
	// loading is set while a detail is being read.
	loading bool
	// measurement is nil unless one is under way.
	measurement *measurement

	look          look
	theme         *theme
	width, height int
	canvas        canvas
	drawn         bool
	// Columns and rows of advice stay once they have been needed, so that the screen holds still.
	columnSeen map[string]bool
	adviceRows int
}

func newModel(ctx context.Context, options Options, l look) *model {
	m := &model{
		ctx: ctx, options: options, commands: commands(), latest: &monitor.Snapshot{}, view: mainView, speed: cmp.Or(options.Speed, 1),
		kept: map[timeline.Key]kept{}, columnSeen: map[string]bool{},
	}
	m.shown = m.latest
	m.setLook(l)
	return m
}

func (m *model) setLook(l look) { m.look, m.theme = l, newTheme(l) }

// update does no I/O: what takes time is a job.
func (m *model) update(msg tea.Msg) (cmd tea.Cmd) {
	switch msg := msg.(type) {
	case *monitor.Snapshot:
		cmd = m.take(msg)
	case Past:
		m.takePast(msg)
	case result:
		cmd = msg(m)
	case tea.KeyPressMsg:
		cmd = tea.Batch(m.press(msg), m.fetchDetail())
		if m.table.gone != nil && !m.window.scrolled() {
			m.table.gone = nil
			m.table.fill(m.shown.Servers)
		}
	case tea.PasteMsg:
		m.edit(msg)
	case resized:
		m.width, m.height, m.adviceRows = msg.w, msg.h, 0
	case tea.BackgroundColorMsg:
		m.setLook(look{m.look.profile, msg.IsDark(), m.look.ascii})
	default:
		return nil
	}
	m.drawn = false
	return cmd
}

// frame draws the screen, if anything has changed.
func (m *model) frame() *canvas {
	if !m.drawn {
		m.draw(m.canvas.reset(m.width, m.height))
		m.drawn = true
	}
	return &m.canvas
}

func ask(msg tea.Msg) tea.Cmd { return func() tea.Msg { return msg } }

func (m *model) take(s *monitor.Snapshot) (ring tea.Cmd) {
	if m.latest = s; m.began.IsZero() && live(m) {
		m.began = s.Time
	}
	m.past.Add(s, m.options.Interval)
	// What has only just happened is no double, even if its like happened a second before.
	fresh := func(e monitor.Event) bool { return s.Time.Sub(e.Time) < 2*time.Second && !vague(e) }
	m.addUntold(slices.DeleteFunc(slices.Clone(s.Events), fresh))
	for _, e := range s.Events {
		age := s.Time.Sub(e.Time)
		if fresh(e) {
			m.addEvent(e)
		}
		// A death found from days ago is in the events, but is no news.
		if !isDeath(&e) || age > 24*time.Hour {
			continue
		}
		m.alarms, m.adviceRows = append(m.alarms[max(0, len(m.alarms)-98):], e), 0
		slices.SortStableFunc(m.alarms, func(a, b monitor.Event) int { return a.Time.Compare(b.Time) })
		if age < time.Minute {
			ring = ask(bell{})
		}
	}
	// A recording that is paused sends a snapshot only after a seek.
	if !m.paused || m.options.Player != nil {
		m.show()
	}
	if m.notice.since.IsZero() {
		m.notice.since = s.Time
	} else if s.Time.Sub(m.notice.since).Abs() > 20*time.Second {
		m.notice = notice{}
	}
	return ring
}

func (m *model) show() {
	m.shown = m.latest
	if len(m.kept) > 2*len(m.shown.Servers)+16 {
		maps.DeleteFunc(m.kept, func(key timeline.Key, _ kept) bool {
			return !slices.ContainsFunc(m.shown.Servers, func(s monitor.Server) bool { return timeline.KeyOf(&s) == key })
		})
	}
	for i := range m.shown.Servers {
		s := &m.shown.Servers[i]
		key := timeline.KeyOf(s)
		k, seen := m.kept[key]
		if !seen && recorded(m) { // a seek passes over the rounds that had them
			k = kept{m.recent(key, timeline.Prompt), m.recent(key, timeline.TTFT)}
		}
		if s.PromptTokS != nil {
			k.prompt = s.PromptTokS
		}
		if s.TTFTMs != nil {
			k.ttft = s.TTFTMs
		}
		if s.State == monitor.Down {
			k = kept{}
		}
		m.kept[key] = k
	}
	m.table.fill(m.shown.Servers)
}

func (m *model) takePast(p Past) {
	if p.Replace {
		m.past, m.events, m.alarms = timeline.Timeline{}, nil, nil
		m.sought = time.Time{}
		clear(m.kept)
	}
	if p.Timeline != nil {
		m.past.Merge(p.Timeline)
	}
	// A death that was recorded as it happened takes the place of a count's word for it.
	counted := slices.DeleteFunc(slices.Clone(m.events), func(e monitor.Event) bool { return !vague(e) })
	m.events = slices.DeleteFunc(m.events, vague)
	m.addUntold(p.Events)
	for _, e := range monitor.Untold(p.Events, counted) {
		m.addEvent(e)
	}
}

func (m *model) has(metric timeline.Metric) bool { return m.past.Has(m.table.selected, metric) }

// job runs an action off the loop. Run waits for it, as it may have something to put back.
func (m *model) job(action func() result) tea.Cmd {
	done := make(chan result, 1)
	m.jobs.Go(func() {
		defer crash.Guard()
		done <- action()
	})
	return func() tea.Msg { return <-done }
}
