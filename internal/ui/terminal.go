package ui

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"llmtop/internal/crash"
)

// frameTime is the least between two frames, however fast keys or a replay's snapshots come.
const frameTime = time.Second / 30

// What the model asks of the terminal.
type (
	bell    struct{}
	suspend struct{}
	repaint struct{}
	// frameDue ends a wait for frameTime.
	frameDue struct{}
)

// tty is the model on a terminal. All of the screen's I/O is here.
type tty struct {
	*model
	in, out *os.File
	// saved has the modes to put back, while the terminal is ours.
	saved   *term.State
	painter painter
	painted time.Time
	waiting bool
	err     error
}

// enter takes the terminal. Pastes are bracketed, so that they are not taken for keys.
func (t *tty) enter() error {
	saved, err := term.MakeRaw(int(t.in.Fd()))
	if err != nil {
		return fmt.Errorf("cannot set up the terminal: %w", err)
	}
	if t.saved == nil {
		t.saved = saved
	}
	t.write([]byte(ansi.SetModeAltScreenSaveCursor + ansi.HideCursor + ansi.ResetModeAutoWrap + ansi.SetModeBracketedPaste))
	t.resize()
	return nil
}

func (t *tty) leave() {
	if t.saved != nil {
		t.restore(t.saved)
		t.saved = nil
	}
}

// restore may be called from any goroutine. It fails only for a terminal that is gone.
func (t *tty) restore(modes *term.State) {
	_, _ = t.out.WriteString(ansi.ResetStyle + ansi.ResetModeBracketedPaste + ansi.SetModeAutoWrap + ansi.ShowCursor + ansi.ResetModeAltScreenSaveCursor)
	_ = term.Restore(int(t.in.Fd()), modes)
}

func (t *tty) resize() {
	w, h, err := term.GetSize(int(t.out.Fd()))
	if err != nil || w == 0 || h == 0 { // a serial line has no size
		w, h = 80, 24
	}
	t.painter.forget()
	t.update(resized{min(w, 1000), min(h, 500)})
}

func (t *tty) write(b []byte) {
	if _, err := t.out.Write(b); err != nil && t.err == nil {
		t.err = err
		go func() {
			defer crash.Guard()
			t.send(tea.QuitMsg{})
		}()
	}
}

// listen passes on a change of size, and the end of a stop, until it is called off.
func (t *tty) listen() (stop func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGCONT)
	go func() {
		defer crash.Guard()
		for s := range signals {
			t.send(s)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

// underJobControl is false where no shell could wake us from Ctrl-Z, as under `ssh -t HOST llmtop`.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != unix.Getpgrp()
}

func (t *tty) Init() tea.Cmd {
	if t.look.rich() { // else the terminal's own colours suit its background
		t.write([]byte(ansi.RequestBackgroundColor))
	}
	return nil
}

func (t *tty) Update(msg tea.Msg) (_ tea.Model, cmd tea.Cmd) {
	switch msg.(type) {
	case bell:
		t.write([]byte("\a"))
	case frameDue:
		t.waiting = false
	case repaint:
		t.resize()
	case suspend:
		if underJobControl() {
			t.leave()
			_ = syscall.Kill(0, syscall.SIGTSTP)
		}
	case os.Signal:
		if msg != syscall.SIGCONT {
			t.resize()
		} else if t.err = t.enter(); t.err != nil {
			cmd = tea.Quit
		}
	default:
		cmd = t.update(msg)
	}
	return t, cmd
}

func (t *tty) View() tea.View {
	switch wait := frameTime - time.Since(t.painted); {
	case t.drawn || t.waiting || t.saved == nil:
	case wait > 0:
		t.waiting = true
		time.AfterFunc(wait, func() { t.send(frameDue{}) })
	default:
		if out := t.painter.paint(t.frame(), t.theme); len(out) > 0 {
			t.write(out)
		}
		t.painted = time.Now()
	}
	return tea.View{}
}
