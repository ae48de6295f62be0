package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"llmtop/internal/history"
	"llmtop/internal/live"
	"llmtop/internal/live/past"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
	"llmtop/internal/state"
)

type historyOptions struct {
	off  bool
	file string
	// notices is set where there is a screen.
	notices chan string

	ssh, from string
	install   bool
	links     []*remote.Link
}

func (a *app) addHistory(root *cobra.Command) {
	for _, cmd := range append(root.Commands(), root) {
		among := func(names ...string) bool { return cmd == root || slices.Contains(names, cmd.Name()) }
		if among("serve", "watch") {
			cmd.Flags().BoolVar(&a.history.off, "no-record", false, "add nothing to the history")
			cmd.Flags().StringVar(&a.history.file, "record", "", "also write a recording to `FILE`, for replay or a bug report")
		}
		if among("serve", "watch", "doctor", "events", "bench") {
			cmd.Flags().StringVar(&a.history.ssh, "ssh", "", "the `COMMAND` that reaches ssh:// targets (or LLMTOP_SSH; default ssh)")
			cmd.Flags().BoolVar(&a.history.install, "install", false, "first copy this llmtop to ~/.local/bin on the ssh:// targets")
			cmd.Flags().StringVar(&a.history.from, "from", "", "with --install, copy `FILE` instead: a build for their platform")
		}
		if cmd.Name() == "watch" {
			cmd.Flag("no-record").Hidden = true // it keeps no history anyway
		}
	}
	root.AddCommand(a.replayCommand(), a.demoCommand(), a.agentCommand())
}

// The bounds are in the config file alone, as every llmtop that records must agree on them.
func (c config) limits() history.Limits {
	limits := history.DefaultLimits
	if c.historyDays != nil {
		limits.Age = time.Duration(*c.historyDays * float64(24*time.Hour))
	}
	if c.historyMB != nil {
		limits.Bytes = *c.historyMB * 1e6
	}
	return limits
}

func (c config) checkLimits() error {
	if days := c.historyDays; days != nil && !(*days >= 0 && *days <= 36500) {
		return errors.New("history_days must be from 0, which keeps none, to 36500")
	}
	if mb := c.historyMB; mb != nil && (*mb < 1 || *mb > 1e6) {
		return errors.New("history_mb must be from 1 to 1000000")
	}
	return nil
}

// warn tells of trouble that stops nothing, on the screen while that is open.
func (a *app) warn(message string) {
	select {
	case a.history.notices <- sample.Clean(message):
	default:
		if a.history.notices == nil {
			fmt.Fprintln(os.Stderr, "llmtop:", sample.Clean(message))
		}
	}
}

const historyFix = "set XDG_STATE_HOME to a writable folder with room, or pass --no-record"

// writable tries the nearest folder that exists, so as to create nothing.
func writable(dir string) error {
	err := unix.Access(dir, unix.W_OK)
	if errors.Is(err, os.ErrNotExist) && dir != filepath.Dir(dir) {
		return writable(filepath.Dir(dir))
	}
	return err
}

func historyDir() (string, error) {
	dir, err := state.Dir()
	return filepath.Join(dir, "history"), err
}

// record attaches --record, and the history too if asked. Call finish once the loop has stopped.
func (a *app) record(loop *live.Loop, keep bool) (finish func(), err error) {
	var ends []func()
	attach := func(w *history.Writer, what, fix string) {
		var warned atomic.Bool
		recorder := history.NewRecorder(w, func(err error) {
			failed := err != nil && !errors.Is(err, history.ErrTaken)
			if warned.Store(failed && a.history.notices == nil); failed {
				a.warn(fmt.Sprintf("%s cannot be written: %v: %s", what, err, fix))
			}
		})
		loop.OnSample(recorder.Add)
		ends = append(ends, func() {
			// A warning on the screen went with it, but one on stderr is still there.
			if err := recorder.Close(); err != nil && !errors.Is(err, history.ErrTaken) && !warned.Load() {
				fmt.Fprintf(os.Stderr, "llmtop: %s is incomplete: %s: %s\n", what, sample.Clean(err.Error()), fix)
			}
		})
	}
	if a.history.file != "" {
		w, err := history.Create(a.history.file)
		if err != nil {
			return nil, fmt.Errorf("--record: %w", err)
		}
		attach(w, "the recording", "name a file on a disk with room")
	}
	if keep && !a.history.off && a.config.limits().Age > 0 {
		if dir, err := historyDir(); err != nil {
			a.warn("no history is kept: " + err.Error())
		} else {
			rotated, stop := past.KeepCaches(dir)
			attach(history.OpenStore(dir, a.config.limits(), rotated), "the history", historyFix)
			ends = append(ends, stop)
		}
	}
	return func() {
		for _, end := range ends {
			end()
		}
	}, nil
}

func (a *app) checkHistory() []finding {
	dir, err := historyDir()
	var files []history.File
	if err == nil {
		files, err = history.List(dir)
	}
	if err != nil {
		return []finding{{lacks, "history", "cannot be read: " + err.Error(), nil}}
	}
	limits := a.config.limits()
	if limits.Age == 0 {
		return []finding{{works, "history", "is turned off by history_days = 0", nil}}
	}
	if err := writable(dir); err != nil {
		return []finding{{lacks, "history", dir + " cannot be written: " + err.Error(), []string{"To mend it, " + historyFix + "."}}}
	}
	kept := "it is empty"
	var written time.Time
	if len(files) > 0 {
		size := int64(0)
		for _, f := range files {
			size += f.Size
		}
		written = files[len(files)-1].Written
		kept = fmt.Sprintf("%.1f of %d MB, from %s to %s", float64(size)/1e6, limits.Bytes/1e6, files[0].Began.Local().Format(time.DateTime), written.Format(time.DateTime))
	}
	kept += " (" + dir + ")"
	switch pid, recording := history.Holder(dir); {
	case !recording:
		return []finding{{lacks, "history", "nothing is recording; " + kept, serviceSteps()}}
	case time.Since(written) > time.Minute+2*a.interval:
		return []finding{{lacks, "history", fmt.Sprintf("pid %d should be recording, but writes nothing; %s", pid, kept), []string{
			"It may be suspended, or the disk may be full.",
		}}}
	default:
		return []finding{{works, "history", fmt.Sprintf("pid %d is recording; %s", pid, kept), nil}}
	}
}

// serviceSteps are commands that keep `llmtop serve` running, none of which needs root.
func serviceSteps() []string {
	const intro = "The screen records while it is open. To record all the time, "
	self, err := os.Executable()
	if err != nil || sample.Clean(self) != self {
		self = "llmtop"
	}
	if runtime.GOOS == "darwin" {
		plist := "~/Library/LaunchAgents/llmtop.plist"
		return []string{
			intro + "run llmtop serve as a launchd agent:",
			"  defaults write " + plist + " Label llmtop",
			"  defaults write " + plist + " ProgramArguments -array " + shellWord(self) + " serve",
			"  defaults write " + plist + " KeepAlive -bool true",
			"  launchctl bootstrap gui/$(id -u) " + plist,
		}
	}
	start := "ExecStart=" + strings.ReplaceAll(strconv.Quote(self), "%", "%%") + " serve"
	return []string{
		intro + "run llmtop serve as a user service:",
		"  mkdir -p ~/.config/systemd/user",
		`  printf '%s\n' '[Service]' ` + shellWord(start) + " Restart=on-failure SuccessExitStatus=130 '[Install]' WantedBy=default.target > ~/.config/systemd/user/llmtop.service",
		"  systemctl --user enable --now llmtop",
		"  loginctl enable-linger",
	}
}

func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
