package ui

import (
	"context"
	"fmt"
	"image/color"
	"os"
	"os/exec"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func TestPanicLeavesTheTerminalSound(t *testing.T) {
	if os.Getenv("PANIC_ON_M") != "" {
		snapshots := make(chan monitor.Snapshot, 1)
		snapshots <- *bare(60)
		fmt.Println("Run:", Run(context.Background(), Options{Snapshots: snapshots, Interval: interval,
			Measure: func(context.Context, string, []int) (string, error) { panic("out of cheese") }}))
		return
	}
	term, err := terminal.Open(80, 24, color.Black)
	lab.Check(t, err)
	defer term.Close()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	cmd.Env = []string{"PANIC_ON_M=1"}
	lab.Check(t, term.Start(cmd))
	lab.Until(t, "the screen", func() bool { return strings.Contains(term.Text(), "m measure") })
	_, err = term.Master.WriteString("m")
	lab.Check(t, err)
	_ = cmd.Wait()
	lab.Until(t, "the panic", func() bool { return strings.Contains(term.Output(), "out of cheese") })
	if _, after, _ := strings.Cut(term.Output(), "\x1b[?1049l"); !strings.Contains(after, "out of cheese") {
		t.Errorf("the panic is not told on the main screen: %q", term.Output())
	}
	lab.Check(t, term.Sound())
}
