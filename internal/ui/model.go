package ui

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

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

// look is what the terminal can show.
type look struct {
	profile     colorprofile.Profile
	dark, ascii bool
}

// kept are the figures that come now and then, and stay on screen in between.
type kept struct{ prompt, ttft *float64 }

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
	past          timeline.Timeline
	detail        detail
	events        []monitor.Event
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
	// measuring names what is being measured.
	measuring string

	suspendable   bool
	look          look
	theme         *theme
	width, height int
	canvas        canvas
	// frame is empty when it must be drawn again.
	frame string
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

func (m *model) setLook(l look) { m.look, m.theme = l, newTheme(l.profile, l.dark, l.ascii) }

func (m *model) Init() tea.Cmd {
	if m.look.profile < colorprofile.ANSI256 {
		return nil // the terminal's own colours suit its background
	}
	return tea.RequestBackgroundColor
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case *monitor.Snapshot:
		cmd = m.take(msg)
	case Past:
		m.takePast(msg)
	case result:
		cmd = msg(m)
	case tea.KeyPressMsg:
		cmd = tea.Batch(m.press(msg), m.fetchDetail())
	case tea.PasteMsg:
		m.edit(msg)
	case tea.WindowSizeMsg:
		m.width, m.height, m.adviceRows = msg.Width, msg.Height, 0
	case tea.BackgroundColorMsg:
		m.setLook(look{m.look.profile, msg.IsDark(), m.look.ascii})
	default:
		return m, nil
	}
	m.frame = ""
	return m, cmd
}

func (m *model) View() tea.View {
	if m.frame == "" && m.width > 0 && m.height > 0 {
		m.draw(m.canvas.reset(m.width, m.height))
		m.frame = m.canvas.encode(m.theme)
	}
	return tea.View{Content: m.frame, AltScreen: true}
}

func (m *model) take(s *monitor.Snapshot) (bell tea.Cmd) {
	m.latest = s
	m.past.Add(s, m.options.Interval)
	for _, e := range s.Events {
		// What has only just happened is no double, even if its like happened a second before.
		age := s.Time.Sub(e.Time)
		if age < 2*time.Second || !m.listed(e) {
			m.addEvent(e)
		}
		// A death found from days ago is in the events, but is no news.
		if !isDeath(&e) || age > 24*time.Hour {
			continue
		}
		m.alarms = append(m.alarms[max(0, len(m.alarms)-98):], e)
		slices.SortStableFunc(m.alarms, func(a, b monitor.Event) int { return a.Time.Compare(b.Time) })
		if age < time.Minute {
			bell = tea.Raw("\a")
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
	return bell
}

func (m *model) show() {
	m.shown = m.latest
	if len(m.kept) > 2*len(m.shown.Servers)+16 {
		clear(m.kept)
	}
	for i := range m.shown.Servers {
		s := &m.shown.Servers[i]
		key := timeline.KeyOf(s)
		k := m.kept[key]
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
		clear(m.kept)
	}
	if p.Timeline != nil {
		m.past.Merge(p.Timeline)
	}
	for _, e := range slices.DeleteFunc(slices.Clone(p.Events), m.listed) {
		m.addEvent(e)
	}
}

func (m *model) has(metric timeline.Metric) bool { return m.past.Has(m.table.selected, metric) }

// job runs an action off the loop. Run waits for it, as it may have something to put back.
func (m *model) job(action func() result) tea.Cmd {
	done := make(chan func() result, 1)
	m.jobs.Go(func() {
		defer func() {
			// The panic is raised again where bubbletea restores the terminal.
			if r := recover(); r != nil {
				stack := debug.Stack()
				done <- func() result { panic(fmt.Sprintf("%v\n\n%s", r, stack)) }
			}
		}()
		r := action()
		done <- func() result { return r }
	})
	return func() tea.Msg { return (<-done)() }
}
