package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"llmtop/internal/history"
	"llmtop/internal/session"
	"llmtop/internal/text"
)

func checkHistory(setup Setup) []finding {
	dir, err := session.HistoryDir()
	var files []history.File
	if err == nil {
		files, err = history.List(dir)
	}
	if err != nil {
		return []finding{{lacks, "history", "cannot be read: " + err.Error(), nil}}
	}
	limits := setup.History
	if limits.Age == 0 {
		return []finding{{works, "history", "is turned off by history_days = 0", nil}}
	}
	if err := writable(dir); err != nil {
		return []finding{{lacks, "history", dir + " cannot be written: " + err.Error(), []string{"To mend it, " + session.HistoryFix + "."}}}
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
	pid, recording := history.Holder(dir)
	switch {
	case !recording:
		return []finding{{lacks, "history", "nothing is recording; " + kept, serviceSteps()}}
	case time.Since(written) > time.Minute+2*setup.Interval:
		return []finding{{lacks, "history", fmt.Sprintf("pid %d should be recording, but writes nothing; %s", pid, kept), []string{
			"It may be suspended, or the disk may be full.",
		}}}
	default:
		return []finding{{works, "history", fmt.Sprintf("pid %d is recording; %s", pid, kept), nil}}
	}
}

// writable checks a folder without creating it, by trying its nearest ancestor that exists.
func writable(dir string) error {
	err := unix.Access(dir, unix.W_OK)
	if errors.Is(err, os.ErrNotExist) && dir != filepath.Dir(dir) {
		return writable(filepath.Dir(dir))
	}
	return err
}

// serviceSteps are commands that keep `llmtop serve` running, none of which needs root.
func serviceSteps() []string {
	const intro = "The screen records while it is open. To record all the time, "
	self, err := os.Executable()
	if err != nil || text.Clean(self) != self {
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
		"The last keeps it running after you log out. If it is denied: sudo loginctl enable-linger $USER",
	}
}

func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func checkDamage(ctx context.Context) []finding {
	damage := session.HistoryDamage(ctx, time.Time{})
	if damage == "" {
		return nil
	}
	fix := "Only the damaged blocks are lost. Unless the machine lost power then, check its disk."
	return []finding{{lacks, "history", damage, []string{fix}}}
}
