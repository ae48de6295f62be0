// Package terminal runs a program in a pty, with an emulator at the other end.
package terminal

import (
	"fmt"
	"image/color"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"golang.org/x/term"
)

// Terminal is a pty and what it shows.
type Terminal struct {
	// Master is the emulator's end, and TTY the program's. TTY stays open, so that its modes can be read after the program ends.
	Master, TTY *os.File

	mu       sync.Mutex
	emulator *vt.Emulator
	output   []byte
	// modes are the tty's before any program ran.
	modes *term.State
}

// Open makes a terminal that answers queries as one with this background would.
func Open(w, h int, background color.Color) (*Terminal, error) {
	master, tty, err := pty.Open()
	if err != nil {
		return nil, err
	}
	t := &Terminal{TTY: tty, emulator: vt.NewEmulator(w, h)}
	t.modes, err = term.GetState(int(tty.Fd()))
	if err != nil {
		return nil, err
	}
	t.emulator.SetDefaultBackgroundColor(background)
	t.emulator.SetBackgroundColor(background)
	// Only a non-blocking file can be closed under a reader, which is how a hang-up is made.
	fd, err := syscall.Dup(int(master.Fd()))
	if err != nil {
		return nil, err
	}
	master.Close()
	syscall.CloseOnExec(fd)
	if err := syscall.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	t.Master = os.NewFile(uintptr(fd), "pty")
	go func() { _, _ = io.Copy(t, t.Master) }()
	go func() { _, _ = io.Copy(lenient{t.Master}, t.emulator) }()
	return t, t.Resize(w, h)
}

// lenient keeps the emulator's replies flowing after a hang-up, as it waits for them to be read.
type lenient struct{ io.Writer }

func (l lenient) Write(p []byte) (int, error) {
	_, _ = l.Writer.Write(p)
	return len(p), nil
}

// Start runs a command with the terminal as its own.
func (t *Terminal) Start(cmd *exec.Cmd) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = t.TTY, t.TTY, t.TTY
	cmd.Env = append([]string{"TERM=xterm-256color", "LANG=C.UTF-8"}, cmd.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return cmd.Start()
}

// Write takes the program's output.
func (t *Terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.output = append(t.output, p...)
	return t.emulator.Write(p)
}

// Resize changes the size, and the program is told.
func (t *Terminal) Resize(w, h int) error {
	t.Look(func(e *vt.Emulator) { e.Resize(w, h) })
	return pty.Setsize(t.TTY, &pty.Winsize{Cols: uint16(w), Rows: uint16(h)})
}

// Look holds the screen still for f.
func (t *Terminal) Look(f func(*vt.Emulator)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f(t.emulator)
}

// Text is what is on the screen.
func (t *Terminal) Text() (text string) {
	t.Look(func(e *vt.Emulator) { text = e.String() })
	return text
}

// Output is all that the program has written.
func (t *Terminal) Output() (output string) {
	t.Look(func(*vt.Emulator) { output = string(t.output) })
	return output
}

// Sound says what a program has left changed, if anything.
func (t *Terminal) Sound() error {
	modes, err := term.GetState(int(t.TTY.Fd()))
	if err != nil {
		return err
	}
	if *modes != *t.modes {
		return fmt.Errorf("the tty's modes are %v, and were %v", modes, t.modes)
	}
	output := t.Output()
	for change, undo := range map[string]string{"?1049h": "?1049l", "?25l": "?25h", "?2004h": "?2004l", "?7l": "?7h", "?1002h": "?1002l"} {
		if strings.LastIndex(output, "\x1b["+change) > strings.LastIndex(output, "\x1b["+undo) {
			return fmt.Errorf("ESC [%s was not undone", change)
		}
	}
	return nil
}

// Close hangs up.
func (t *Terminal) Close() {
	t.Master.Close()
	t.TTY.Close()
}
