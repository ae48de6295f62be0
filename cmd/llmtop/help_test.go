package main

import (
	"io"
	"strings"
	"testing"
)

func execute(t *testing.T, args ...string) (string, error) {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	var out strings.Builder
	root := (&app{stderr: io.Discard}).rootCommand()
	root.SetOut(&out)
	root.SetErr(io.Discard)
	root.SetArgs(args)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestEveryHelpHasExamplesAndFits80Columns(t *testing.T) {
	index, _ := execute(t, "--help")
	for name := range strings.FieldsSeq("--help watch serve doctor fit why requests usage events replay demo bench bandwidth runs report compare completion") {
		help, err := execute(t, name, "--help")
		if err != nil || !strings.Contains(help, "Examples:") || !strings.Contains(index, " "+name+" ") {
			t.Errorf("%s: %v; it lacks examples, or is not listed:\n%s", name, err, help)
		}
		if watches := strings.Contains(help, "[TARGET...]"); strings.Contains(help, "--api-key") != watches {
			t.Errorf("%s takes targets: %v, but its help is:\n%s", name, watches, help)
		}
		for line := range strings.SplitSeq(help, "\n") {
			if len(line) > 80 {
				t.Errorf("%s: %q is too long", name, line)
			}
		}
	}
}

func TestErrorsNameTheWayOut(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"version":                    "llmtop --version",
		"benchmark":                  "llmtop bench",
		"--json":                     "llmtop watch --json",
		"watch --port 8080":          "llmtop watch host:8080",
		"runs last":                  "the usage is llmtop runs",
		"report a b":                 "llmtop report [RUN]",
		"report --json --format csv": "not both",
		"report ./gone.json":         "`llmtop runs` lists",
		"replay gone.gz":             "that --record wrote",
		"bench --dataset gone.csv":   "name a file of prompts",
		"watch --count many":         `--count "many": give a whole number`,
		"demo --speed fast":          `--speed "fast": give a number`,
		"runs --json=maybe":          "give it no value",
		"bandwidth --timeout soon":   "such as 500ms",
		"bench --seed 1" + strings.Repeat("0", 30): "out of range",
	} {
		if _, err := execute(t, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("llmtop %s: %v; want it to say %q", args, err, want)
		}
	}
}
