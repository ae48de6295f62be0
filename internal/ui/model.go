package ui

import (
	"cmp"
	"context"
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/crash"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
	"llmtop/internal/ui/view"
)

// tab is one of the views on the number keys.
type tab int

const (
	serverTab tab = iota
	allTab
	requestsTab
	gpusTab
	eventsTab
	runsTab
	tabs
)

var tabNames = [tabs]string{"server", "all", "requests", "GPUs", "events", "runs"}

// model is the root. It is the views' Shell.
type model struct {
	ctx     context.Context
	options Options
	send    func(tea.Msg)
	jobs    crash.Group

	env   *view.Env
	scene *scene.Scene
	views [tabs]view.View
	runs  *view.Runs
	tab   tab
	// page covers the view, and popup everything.
	page  *view.Page
	popup view.Popup

	footer   footer
	sweep    sweep
	measure  *measurement
	playback playback
	// readingDetail is set while a stretch of the past is being read.
	readingDetail bool

	mouse, canSuspend bool
	screen            screen
}

func newModel(ctx context.Context, options Options, look draw.Look) *model {
	m := &model{ctx: ctx, options: options, mouse: !options.NoMouse}
	m.playback.speed = cmp.Or(options.Speed, 1)
	m.scene = scene.New(options.Interval, options.Player != nil)
	m.scene.Events.Dismissed = options.Dismissed
	m.env = &view.Env{Scene: m.scene, Shell: m, Theme: draw.NewTheme(look), Canvas: &draw.Canvas{}, Hidden: map[view.NoteKey]bool{}}
	m.runs = view.NewRuns(m.env, m.runStore())
	m.views = [tabs]view.View{
		view.NewServer(m.env), view.NewAll(m.env), view.NewRequests(m.env),
		view.NewGPUs(m.env), view.NewEvents(m.env), m.runs,
	}
	return m
}

func (m *model) runStore() view.RunStore {
	return view.RunStore{List: m.options.Runs, Open: m.options.OpenRun, Save: m.options.SaveReport}
}

// body is what fills the screen between the header and the keys.
func (m *model) body() view.View {
	if m.page != nil {
		return m.page
	}
	return m.views[m.tab]
}

func (m *model) Init() tea.Cmd {
	if m.env.Theme.Rich() { // else the terminal's own colours suit its background
		return tea.RequestBackgroundColor
	}
	return nil
}

// Update does no I/O: what takes time is a job.
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case *monitor.Snapshot:
		cmd = m.take(msg)
	case Past:
		m.recall(msg)
	case notice:
		m.Tell(draw.Warn, string(msg))
	case view.Result:
		cmd = msg()
	case tea.KeyPressMsg:
		cmd = tea.Batch(m.press(msg), m.fetchDetail())
	case tea.PasteMsg:
		cmd, _ = m.typeIn(msg)
	case tea.MouseClickMsg, tea.MouseWheelMsg, tea.MouseMotionMsg:
		cmd = tea.Batch(m.point(msg), m.fetchDetail())
	case tea.WindowSizeMsg:
		m.screen.size = draw.Rect{W: min(msg.Width, maxWidth), H: min(msg.Height, maxHeight)}
	case tea.BackgroundColorMsg:
		look := m.env.Theme.Look
		look.Dark = msg.IsDark()
		m.env.Theme = draw.NewTheme(look)
	default:
		return m, nil
	}
	m.scene.Settle()
	m.env.CanMeasure = m.canMeasure()
	m.compose()
	return m, cmd
}

func (m *model) View() tea.View {
	v := tea.NewView(m.screen.frame)
	v.AltScreen = true
	if m.mouse {
		v.MouseMode = tea.MouseModeCellMotion
	}
	return v
}

func (m *model) take(s *monitor.Snapshot) tea.Cmd {
	var bell, refresh tea.Cmd
	if m.scene.Take(s) {
		bell = tea.Raw("\a")
	}
	if m.page != nil && m.page.Refresh != nil {
		refresh = m.page.Refresh()
	}
	m.footer.age(s.Time)
	return tea.Batch(bell, refresh)
}

func (m *model) recall(p Past) {
	if p.Replace {
		m.scene.Forget()
		m.playback.sought = time.Time{}
	}
	if p.Timeline != nil {
		m.scene.Past.Merge(p.Timeline)
	}
	if len(p.Today) > 0 {
		m.scene.RecallToday(p.Day, p.Today)
	}
	if len(p.Requests) > 0 {
		m.scene.Requests.Recall(p.Requests)
	}
	m.scene.Events.Recall(p.Events)
	if p.Replace { // a seek can have passed over a death
		m.scene.Events.Raise(p.Events, p.Day)
	}
}

func (m *model) show(t tab) tea.Cmd {
	m.tab, m.page = t, nil
	if t == runsTab {
		return m.runs.Load()
	}
	return nil
}

// Open implements view.Shell.
func (m *model) Open(page *view.Page) { m.page = page }

// ShowServer implements view.Shell.
func (m *model) ShowServer() { m.show(serverTab) }

// Ask implements view.Shell.
func (m *model) Ask(d *view.Dialog) { m.popup = d }

// Tell implements view.Shell.
func (m *model) Tell(ink draw.Ink, text string) {
	m.footer.notice, m.footer.since = draw.Span{Ink: ink, Text: text}, m.scene.Latest.Time
}

// Job implements view.Shell. Run waits for a job, as it may have something to put back.
func (m *model) Job(work func() view.Result) tea.Cmd {
	done := make(chan view.Result, 1)
	m.jobs.Go(func() {
		done <- work()
	})
	return func() tea.Msg { return <-done }
}

// GoTo implements view.Shell.
func (m *model) GoTo(e monitor.Event) tea.Cmd {
	m.ShowServer()
	if e.ServerID != nil {
		m.scene.SelectEntry(timeline.Key{Server: *e.ServerID, Model: maybe.Or(e.Model, "")}, e.Host, view.NameOf(&e))
	}
	if m.options.Player != nil {
		m.options.Player.Seek(e.Time.Add(-5 * time.Second))
		return nil
	}
	m.compose() // which gives the window this view's width
	m.scene.CentreOn(e.Time, m.options.Detail != nil)
	return nil
}
