package screen

import (
	"bytes"
	"encoding/json"
	"image/color"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func TestOutputSuitsTheTerminal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env        string
		background color.Color
		has, lacks string
	}{
		"dark":          {"A=", color.Black, `38;5;80[;m]`, `38;5;30[;m]`},
		"light":         {"A=", color.White, `38;5;30[;m]`, `38;2;`},
		"16 colours":    {"TERM=xterm", color.Black, `[\[;]36[;m]`, `38;[25];`},
		"NO_COLOR":      {"NO_COLOR=yes", color.Black, `╭`, `[\[;][349]\d[\d;]*m`},
		"Linux console": {"TERM=linux", color.Black, `[\[;]36[;m]`, `[^\x00-\x7f]|38;[25];|\x1b\]`},
		"GNU screen":    {"TERM=screen", color.Black, `╭`, `38;2;`},
		"Latin-1":       {"LANG=de_DE.ISO-8859-1", color.Black, `\+`, `[^\x00-\x7f]`},
		"ASCII":         {"LC_ALL=C", color.Black, `\+`, `[^\x00-\x7f]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := lab.NewUser(t).Command(t, mock(t))
			cmd.Env = append(cmd.Env, c.env)
			s := terminal.RunOn(t, cmd, c.background)
			s.See(`mock .*busy`)
			lab.Until(t, c.has, func() bool { return regexp.MustCompile(c.has).MatchString(s.Output()) })
			if found := regexp.MustCompile(c.lacks).FindString(s.Output()); found != "" {
				t.Errorf("the output has %q", found)
			}
		})
	}
}

func TestDumbTerminalIsToldWhyItGetsATable(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{mock(t)}, {"demo", "--seek", "-2s"}} {
		cmd := lab.NewUser(t).Command(t, args...)
		cmd.Env = append(cmd.Env, "TERM=dumb")
		s := terminal.Run(t, cmd)
		s.See(`(?s)TERM=dumb.*SERVER`).Exits(0)
		if strings.Contains(s.Output(), "\x1b") {
			t.Errorf("%q sent a control sequence", args)
		}
	}
}

const savedRun = "../../internal/bench/report/testdata/load.json"

func TestReportIsASCIIOnATerminalThatShowsNothingElse(t *testing.T) {
	t.Parallel()
	run, err := filepath.Abs(savedRun)
	lab.Check(t, err)
	cmd := lab.NewUser(t).Command(t, "report", run)
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	s := terminal.Run(t, cmd)
	s.See(`decode_p50`).Exits(0)
	if found := regexp.MustCompile(`[^\x00-\x7f]|\?`).FindString(s.Output()); found != "" {
		t.Errorf("the report has %q:\n%s", found, s.Output())
	}
}

func TestPipedReportKeepsEachSentenceOnOneLine(t *testing.T) {
	t.Parallel()
	saved, err := os.ReadFile(savedRun)
	lab.Check(t, err)
	var run record.Run
	lab.Check(t, json.Unmarshal(saved, &run))
	verdict := strings.Repeat("It is fast. ", 30) + "The end."
	run.Setups[0].Verdict = &sample.Note{Message: verdict}
	saved, err = json.Marshal(run)
	lab.Check(t, err)
	cmd := lab.NewUser(t).Command(t, "report", "-")
	cmd.Stdin = bytes.NewReader(saved)
	text, err := cmd.Output()
	lab.Check(t, err)
	if !strings.Contains(string(text), verdict) || len(text) > 20_000 {
		t.Errorf("the verdict is broken, or a plot has no bound:\n%.20000s", text)
	}
}
