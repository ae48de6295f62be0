package screen

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

// The screen starts itself again to relax its timers, which ps and pkill must not notice.
func TestScreenKeepsItsNameAndArguments(t *testing.T) {
	t.Parallel()
	cmd := lab.NewUser(t).Command(t, mock(t))
	terminal.Run(t, cmd).See(`mock`)
	for file, want := range map[string]string{"comm": "llmtop\n", "cmdline": strings.Join(cmd.Args, "\x00") + "\x00"} {
		got, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", cmd.Process.Pid, file))
		lab.Check(t, err)
		if string(got) != want {
			t.Errorf("%s is %q, want %q", file, got, want)
		}
	}
}
