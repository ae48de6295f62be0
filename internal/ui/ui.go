// Package ui is the live screen: snapshots and keys in, frames out. It does no
// I/O but the terminal's; what it can ask for is declared in Options.
package ui

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"golang.org/x/sys/unix"

	"llmtop/internal/bench/record"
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

// ErrInterrupted is what Run returns after Ctrl-C.
var ErrInterrupted = errors.New("interrupted")

// framesPerSecond bounds the wait for the first frame and for a key's effect.
// Between rounds the renderer sleeps.
const framesPerSecond = 30

// Run shows the screen until the user quits, ctx ends or the terminal hangs up.
// It returns with the terminal as it was, once the actions that it began have ended.
func Run(ctx context.Context, options Options) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	dark, ascii := terminalOf(os.Getenv)
	profile := colorprofile.Detect(os.Stdout, os.Environ())
	if os.Getenv("NO_COLOR") != "" {
		profile = min(profile, colorprofile.ASCII)
	}
	m := newModel(ctx, options, look{profile, dark, ascii})
	program := tea.NewProgram(m, tea.WithFPS(framesPerSecond), tea.WithColorProfile(profile))
	m.send, m.suspendable = program.Send, underJobControl()
	go feed(ctx, options, program.Send)

	_, err := program.Run()
	hungUp := ctx.Err() != nil
	stop()
	m.jobs.Wait()
	switch {
	case errors.Is(err, tea.ErrInterrupted):
		return ErrInterrupted
	case errors.Is(err, tea.ErrProgramPanic):
		return err
	case hungUp || errors.Is(err, syscall.EIO):
		return nil
	}
	return err
}

// underJobControl is false where no shell could wake us from Ctrl-Z, as under
// `ssh -t HOST llmtop`. There the kernel drops the signal, and bubbletea would wait for ever.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != unix.Getpgrp()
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
