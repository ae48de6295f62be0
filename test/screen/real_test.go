package screen

import (
	"path/filepath"
	"strings"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func TestBareServerFromWorkToDeath(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Model: lab.Small, NoLog: true})
	s := llmtop(t, server.URL)
	s.See(`○ idle +0 `)
	s.See(`--metrics`)
	stream := server.Generate(t, lab.Request{Tokens: 4000})
	s.See(`● busy +[1-9].* 1/4 `)
	s.See(`decode .* [1-9][\d.]* tok/s`)
	s.See(`RAM .* \d+ MiB of`)
	stream.Cancel()
	s.See(`○ idle +0 `)
	server.Kill()
	s.See(`× down +\w+`)
}

func TestSweepsAreRunCancelledComparedAndSaved(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	cmd := lab.NewUser(t).Command(t, server.URL)
	cmd.Dir = t.TempDir()
	s := terminal.Run(t, cmd)
	s.See(`○ idle`)
	s.Press("B").See(`custom sweep`)
	s.Press("\t\t1,2\t16\t16\t1\r").See(`(?s)grid · done.* 1 +16 +\d.* 2 +16 +\d.*One user gets`)

	s.See(`○ idle`)
	s.Press("b").See(`● sweep`)
	s.Press("\x1b").See(`quick · cancelled`)
	lab.Until(t, "free slots", func() bool {
		_, slots := server.Get(t, "/slots")
		return strings.Contains(slots, `"is_processing":false`) && !strings.Contains(slots, `"is_processing":true`)
	})
	s.Press("r").See(`quick +cancelled.*\n.*grid +done`)
	s.Press("j\r").See(`(?s)╭ run .*Results`)
	s.Press("\x7f").See(`╭ runs`).Press("ckc").See(`╭ comparison`).Press("S").See(`Saved as`)
	saved, err := filepath.Glob(filepath.Join(cmd.Dir, "llmtop-*-vs-*.html"))
	lab.Check(t, err)
	if len(saved) != 1 {
		t.Errorf("the saved comparisons are %q", saved)
	}
}

func TestLogAndRequestsOfARealServerShowNoPromptAndNoKey(t *testing.T) {
	t.Parallel()
	const key, words = "sk-very-secret-key", "my private diary"
	server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"--api-key", key, "--verbose"}})
	s := llmtop(t, "--api-key", key, server.URL).See(`○ idle`)
	server.Generate(t, lab.Request{Tokens: 37, Prompt: words}).Wait(t)
	s.See(`done .* 37 `).Press("o").See(`(?s)log of llama-server.*eval time`)
	server.Generate(t, lab.Request{Tokens: 53, Prompt: words}).Wait(t)
	s.See(`/ +53 tokens`).Press("\x7f").See(`done .* 53 `).Press("i").See(`flags`)
	for _, secret := range []string{key[len(key)-8:], "diary"} {
		if strings.Contains(s.Output(), secret) {
			t.Errorf("%q was shown", secret)
		}
	}
}

func TestMeasuringGivesACeiling(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s := llmtop(t, server.URL)
	s.See(`m measures the ceiling`)
	s.Press("m").See(`ceiling ~?\d[\d.]* ╌`)
	s.See(`of \d[\d.]*, measured`)
}
