// Package ui is the live screen: snapshots and keys in, frames out. It does no
// I/O but the terminal's; what it can ask for is declared in Options.
package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"golang.org/x/term"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// Options are what the screen shows and what it can do. All but Snapshots and
// Interval may be nil: a key whose action is absent is not offered.
type Options struct {
	// Snapshots is read promptly. The screen ends when it is closed.
	Snapshots <-chan monitor.Snapshot
	Interval  time.Duration
	// Past fills the charts and the events, at any time.
	Past <-chan Past
	// Detail reads a stretch of at most a few hours from the recordings.
	Detail func(ctx context.Context, from, to time.Time) (*timeline.Timeline, error)
	// Measure measures the bandwidth of some of a host's GPUs, or with none of its RAM.
	Measure func(ctx context.Context, host string, gpus []int) (summary string, err error)
	Sweeper Sweeper
	// Runs lists the outlines of saved runs, newest first, and the files that do not open.
	Runs func() ([]record.Run, []error)
	// OpenRun reads a saved run whole. It goes with Sweeper and Runs.
	OpenRun func(id string) (record.Run, error)
	// ReadDataset gives a load test its prompts from a file. It goes with Sweeper.
	ReadDataset func(ctx context.Context, plan *bench.Plan, path string) error
	// Player is set when the snapshots come from a recording, and Label says so on screen.
	Player Player
	Label  string
	// Speed is the one that Player was set to; zero means 1.
	Speed float64
	// Notices are warnings for the footer.
	Notices <-chan string
}

// Past is what happened before the snapshots that the screen has seen.
type Past struct {
	Timeline *timeline.Timeline
	Events   []monitor.Event
	// Replace forgets all else first, as after a seek.
	Replace bool
}

// Player steers a recording. No method may block.
type Player interface {
	Seek(time.Time)
	SetSpeed(float64)
	SetPaused(bool)
	Span() (first, last time.Time)
}

// ErrInterrupted is what Run returns after Ctrl-C or a hang-up.
var ErrInterrupted = errors.New("interrupted")

// Run shows the screen until the user quits, ctx ends or the terminal goes away.
// It returns with the terminal as it was, once the actions that it began have ended.
func Run(ctx context.Context, options Options) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dark, ascii := terminalOf(os.Getenv)
	profile := colorprofile.Env(os.Environ())
	if os.Getenv("NO_COLOR") != "" {
		profile = colorprofile.ASCII
	}
	t := &tty{model: newModel(ctx, options, look{profile, dark, ascii}), in: os.Stdin, out: os.Stdout}
	if !term.IsTerminal(int(t.in.Fd())) {
		if t.in, err = os.Open("/dev/tty"); err != nil {
			return fmt.Errorf("no keyboard to read: %w", err)
		}
		defer t.in.Close()
	}
	program := tea.NewProgram(t, tea.WithInput(t.in), tea.WithoutRenderer(), tea.WithFPS(1), tea.WithColorProfile(profile),
		tea.WithoutSignalHandler(), tea.WithoutCatchPanics())
	t.send = program.Send
	defer t.listen()()
	if err := t.enter(); err != nil {
		return err
	}
	defer t.leave() // before a panic is printed, too
	modes := t.saved
	defer crash.Before(func() { t.restore(modes) })()
	go func() {
		defer crash.Guard()
		feed(ctx, options, t.send)
	}()

	_, err = program.Run()
	t.leave()
	if sweeping(t.model) {
		fmt.Fprintln(os.Stderr, "llmtop: cancelling the sweep, and putting back what it changed")
	}
	cancel()
	t.jobs.Wait()
	if err = cmp.Or(err, t.err); errors.Is(err, tea.ErrInterrupted) || errors.Is(err, syscall.EIO) {
		return ErrInterrupted
	}
	return err
}

// feed sends one message a round.
func feed(ctx context.Context, options Options, send func(tea.Msg)) {
	defer send(tea.QuitMsg{})
	for {
		select {
		case <-ctx.Done():
			return
		case s, open := <-options.Snapshots:
			if !open {
				return
			}
			send(&s)
		case text, open := <-options.Notices:
			if open {
				send(result(func(m *model) tea.Cmd { m.tell(warn, text); return nil }))
			} else {
				options.Notices = nil
			}
		case past, open := <-options.Past:
			if open {
				send(past)
			} else {
				options.Past = nil
			}
		}
	}
}
