package ui

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"charm.land/bubbles/v2/table"
	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"llmtop/internal/smallruntime"
	"llmtop/internal/ui/draw"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// reportCPU runs a round over and over, with the runtime set as it is while llmtop watches.
func reportCPU(b *testing.B, round func(n int)) {
	smallruntime.Begin()
	b.ReportAllocs()
	began := cpuTime(b)
	for n := 0; b.Loop(); n++ {
		round(n)
	}
	b.ReportMetric(float64((cpuTime(b)-began).Microseconds())/float64(b.N), "CPU-µs/op")
}

// frames stands for the terminal, and tells of each write.
type frames chan int

func (f frames) Write(p []byte) (int, error) {
	f <- len(p)
	return len(p), nil
}

// onBubbletea runs a model under bubbletea's renderer, and returns once that has drawn it.
func onBubbletea(b *testing.B, s *rig, rate int) (*tea.Program, frames) {
	written := make(frames, 100)
	program := tea.NewProgram(s.model, tea.WithInput(nil), tea.WithOutput(written), tea.WithFPS(rate),
		tea.WithWindowSize(s.screen.size.W, s.screen.size.H), tea.WithColorProfile(darkLook.Profile),
		tea.WithEnvironment([]string{"TERM=xterm-256color"}), tea.WithoutSignalHandler())
	go func() { _, _ = program.Run() }()
	b.Cleanup(program.Kill)
	for <-written < s.screen.size.W {
		continue // modes and queries come before the first frame
	}
	return program, written
}

// BenchmarkRound is why the panels that change in every round are drawn on a canvas.
// All of llmtop may take 0.5 times btop's CPU, and the three figures are shares of that:
// "canvas" is the first view at 120×40, "terminal" adds bubbletea's renderer, and "lipgloss" is what
// the libraries would add to that for the same frame's colours, borders and tables, with no figure or chart made.
func BenchmarkRound(b *testing.B) {
	b.Run("canvas", func(b *testing.B) {
		s := newScreen(120, 40, Options{}).play(full, 0, 200).keys("x")
		reportCPU(b, func(n int) { s.give(full(200 + n)) })
	})
	b.Run("terminal", func(b *testing.B) {
		program, written := onBubbletea(b, newScreen(120, 40, Options{}).play(full, 0, 200).keys("x"), 120)
		sent := 0
		reportCPU(b, func(n int) {
			program.Send(full(200 + n))
			sent += <-written
		})
		b.ReportMetric(float64(sent)/float64(b.N), "sent-B/op")
	})
	b.Run("lipgloss", func(b *testing.B) {
		s := newScreen(120, 40, Options{}).play(full, 0, 210).keys("x")
		frame, insides := s.View().Content, map[int]string{}
		for _, width := range []int{80, 40, 27} {
			insides[width] = ansi.Truncate(strings.Split(frame, "\n")[12], width-4, "") + "\n"
		}
		reportCPU(b, func(int) { withLipgloss(s.env.Theme, frame, insides) })
	})
}

// withLipgloss does the layout of a frame of the first view: two tables, seven panels in two rows, and its spans of colour.
// None could be kept from the round before, as the charts move and the figures change in each.
func withLipgloss(theme *draw.Theme, frame string, insides map[int]string) string {
	colour := theme.Style(draw.Decode)
	for range strings.Count(frame, "\x1b[0;") - 11*10 { // the tables' cells are coloured below
		colour.Render("36.2 tok/s")
	}
	panel := func(height, width int) string {
		inside := strings.TrimSuffix(strings.Repeat(insides[width], height-2), "\n")
		return lipgloss.NewStyle().Border(lipgloss.RoundedBorder()).Padding(0, 1).Width(width).Render(inside)
	}
	list := func(height int) string {
		columns, cells := make([]table.Column, 10), make([]table.Row, height)
		for i := range columns {
			columns[i] = table.Column{Title: "TITLE", Width: 9}
			for row := range cells {
				cells[row] = append(cells[row], colour.Render("36.2"))
			}
		}
		return table.New(table.WithColumns(columns), table.WithRows(cells), table.WithHeight(height+1), table.WithWidth(116)).View()
	}
	return lipgloss.JoinVertical(lipgloss.Left, list(3),
		lipgloss.JoinHorizontal(lipgloss.Top, panel(15, 80), panel(15, 40)),
		lipgloss.JoinHorizontal(lipgloss.Top, panel(5, 27), panel(5, 27), panel(5, 27), panel(5, 40)),
		lipgloss.NewStyle().Border(lipgloss.RoundedBorder()).Padding(0, 1).Render(list(8)))
}

// BenchmarkKey times a key until its frame is written, at 200×55. The keys come as fast as they are
// answered, so each waits out a whole frame, which is the worst case. The target is 100 ms.
func BenchmarkKey(b *testing.B) {
	for name, open := range map[string]func() *rig{
		"100 servers":          func() *rig { return newScreen(200, 55, Options{}).play(crowd, 0, 200) },
		"100 servers, all":     func() *rig { return newScreen(200, 55, Options{}).play(crowd, 0, 200).keys("2") },
		"10,000 requests":      func() *rig { return busyDay(200, 55).keys("3") },
		"10,000 requests, end": func() *rig { return busyDay(200, 55).keys("3 end up") },
	} {
		b.Run(name, func(b *testing.B) {
			program, written := onBubbletea(b, open(), frameRate)
			var worst time.Duration
			reportCPU(b, func(n int) {
				pressed := time.Now()
				program.Send(keyPress([...]string{"down", "up"}[n%2]))
				<-written
				worst = max(worst, time.Since(pressed))
			})
			b.ReportMetric(float64(worst.Microseconds())/1000, "worst-ms")
		})
	}
}
