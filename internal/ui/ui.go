// Package ui is the live screen, a bubbletea program: snapshots and keys in, frames out.
// It does no I/O but the terminal's; what it can ask for is declared in Options.
//
// This package is the root model, with the header, the banner and the keys that work everywhere.
// The views are in package view, and what they share in package scene.
package ui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"llmtop/internal/crash"
	"llmtop/internal/ui/draw"
)

// frameRate is the most frames a second. bubbletea's timer runs on for half a second after each frame,
// and at 60 those idle ticks cost more than all the drawing. At 15 a key still shows within 67 ms.
const frameRate = 15

// ErrInterrupted is what Run returns after Ctrl-C or a hang-up.
var ErrInterrupted = errors.New("interrupted")

// Run shows the screen until the user quits, ctx ends or the terminal goes away.
// It returns with the terminal as it was, once the actions that it began have ended.
func Run(ctx context.Context, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	look := draw.LookOf(os.Environ())
	m := newModel(ctx, options, look)
	m.canSuspend = underJobControl()
	program := tea.NewProgram(m, tea.WithFPS(frameRate), tea.WithColorProfile(look.Profile), tea.WithoutSignalHandler())
	m.send = program.Send
	defer crash.Before(program.Kill)()
	crash.Go(func() { feed(ctx, options, program.Send) })

	leaveEarlyFrame := m.showEarly(os.Stdout)
	_, err := program.Run()
	if err != nil && !errors.Is(err, tea.ErrProgramPanic) {
		leaveEarlyFrame()
	}
	if m.sweep.running() {
		fmt.Fprintln(os.Stderr, "llmtop: cancelling the sweep, and putting back what it changed")
	}
	cancel()
	m.jobs.Wait()
	if errors.Is(err, tea.ErrInterrupted) || errors.Is(err, syscall.EIO) {
		return ErrInterrupted
	}
	return err
}

// showEarly writes the first frame at once, as bubbletea waits a whole frame before its own.
// What it returns goes back to the main screen, for a program that was cut off before bubbletea may have taken over.
func (m *model) showEarly(terminal *os.File) (leave func()) {
	width, height, err := term.GetSize(int(terminal.Fd()))
	if err != nil || width == 0 || height == 0 {
		return func() {}
	}
	m.Update(tea.WindowSizeMsg{Width: width, Height: height})
	_, _ = terminal.WriteString(ansi.SetModeAltScreenSaveCursor + ansi.EraseEntireScreen + ansi.CursorHomePosition + m.screen.frame)
	shown := time.Now()
	return func() {
		if time.Since(shown) < time.Second {
			_, _ = terminal.WriteString(ansi.ResetModeAltScreenSaveCursor)
		}
	}
}

// notice is a warning from outside the screen.
type notice string

// feed passes on what comes from outside, until that ends.
func feed(ctx context.Context, options Options, send func(tea.Msg)) {
	defer send(tea.QuitMsg{})
	for {
		select {
		case <-ctx.Done():
			return
		case snapshot, open := <-options.Snapshots:
			if !open {
				return
			}
			send(&snapshot)
		case text, open := <-options.Notices:
			if !open {
				options.Notices = nil
				continue
			}
			send(notice(text))
		case past, open := <-options.Past:
			if !open {
				options.Past = nil
				continue
			}
			send(past)
		}
	}
}

// underJobControl is false where no shell could wake us from Ctrl-Z, as under `ssh -t HOST llmtop`.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != unix.Getpgrp()
}

// ForLocale is a terminal that gets ASCII in place of other text, if that is all that it can show.
func ForLocale(terminal io.Writer) io.Writer {
	if !draw.LookOf(os.Environ()).ASCII {
		return terminal
	}
	return transform.NewWriter(terminal, runes.Map(draw.ASCIIFor))
}
