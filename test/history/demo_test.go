package history

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

const demoFile = "../../internal/history/demo/demo.jsonl.gz"

func samplesOf(t testing.TB, path string) (samples []sample.Sample) {
	data, err := os.ReadFile(path)
	lab.Check(t, err)
	lab.Check(t, new(history.Reader).Read(bytes.NewReader(data), func(s sample.Sample) bool {
		samples = append(samples, s)
		return true
	}))
	return samples
}

// TestRecordDemo is `make demo`.
func TestRecordDemo(t *testing.T) {
	if os.Getenv("LLMTOP_RECORD_DEMO") == "" {
		t.Skip("`make demo` runs it")
	}
	if !lab.Isolated(t) {
		return
	}
	u, docker := lab.NewUser(t), lab.StartDocker(t)
	u.Env = append(u.Env, "DOCKER_HOST="+docker.Host)
	if r := u.Run(t, "bandwidth", "--device", "cpu"); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	llama := lab.StartLlama(t, lab.Options{Model: lab.Small, Port: 8080, Args: []string{"--metrics", "-np", "4", "-c", "8192"}})
	ollama := docker.RunOllama(t, "ollama", lab.Ollama24, lab.Limit(280), lab.Small)
	raw := u.Home + "/raw"
	screen := terminal.Run(t, u.Command(t, "--no-record", "--record", raw)).See(`llama-server.* idle`)

	// Users come one by one, and then all leave.
	var users []*lab.Stream
	for i, stay := range []int{8, 6, 6, 8} {
		users = append(users, llama.Generate(t, lab.Request{Tokens: 1800, Prompt: lab.Prompt(40+30*i, uint64(i))}))
		time.Sleep(time.Duration(stay) * time.Second)
	}
	for _, user := range users {
		user.Cancel()
	}
	screen.See(`llama-server.* idle`).Press("/llama-server\r")
	time.Sleep(2 * time.Second)
	screen.Press("b").See(`quick · done`)

	chat := ollama.Generate(t, lab.Request{Tokens: 1500})
	chat.WaitFor(t, 1)
	llama.Generate(t, lab.Request{Tokens: 1800, Prompt: lab.Prompt(60, 9)})
	time.Sleep(10 * time.Second)
	chat.Cancel()
	if status, body := ollama.Post(t, "/api/generate", `{"model":"`+ollama.Model+`","prompt":"hello","stream":false,"options":{"num_ctx":32768,"use_mmap":false}}`); status != 500 {
		t.Fatalf("the runner lived: %d %s", status, body)
	}
	llama.Generate(t, lab.Request{Tokens: 1800, Prompt: lab.Prompt(100, 10)})
	time.Sleep(12 * time.Second)
	screen.Press("\x03").Exits(130)
	anonymise(t, raw, demoFile)
}

// anonymise copies a recording without this machine's name, folders and other kills.
func anonymise(t *testing.T, from, to string) {
	_ = os.Remove(to)
	w, err := history.Create(to)
	lab.Check(t, err)
	folders := strings.NewReplacer(lab.Dir(t), "/opt")
	for _, s := range samplesOf(t, from) {
		if s.Death != nil && s.Server != "ollama" {
			continue
		}
		if s.Start != nil {
			s.Start.BootID = ""
		}
		stream.MapText(&s, func(text string) string {
			if text == probe.Hostname() {
				return "demo"
			}
			return folders.Replace(text)
		})
		w.Add(s)
	}
	lab.Check(t, w.Close())
	lab.Check(t, os.Chmod(to, 0o644))
}

func TestDemoHasTrafficASweepAndAKill(t *testing.T) {
	u := lab.NewUser(t)
	var busy, sweeping int
	var events []monitor.Event
	all := lines[monitor.Snapshot](t, u.Run(t, "demo", "--json"))
	for _, s := range all {
		events = append(events, s.Events...)
		for _, e := range s.Servers {
			if e.Sweeping {
				sweeping++
			} else if e.DecodeTokS != nil && *e.DecodeTokS > 0 {
				busy++
			}
		}
	}
	kills := slices.DeleteFunc(events, func(e monitor.Event) bool { return e.Kind != monitor.OOMKill })
	if busy < 10 || sweeping < 10 || len(kills) != 1 || kills[0].Confidence != monitor.Certain || *kills[0].PostMortem.LimitBytes != 280<<20 {
		t.Errorf("%d busy rounds, %d of a sweep, and the kills %+v", busy, sweeping, kills)
	}
	if later := lines[monitor.Snapshot](t, u.Run(t, "demo", "--json", "--seek", "-10s")); len(later) > 10 || !later[len(later)-1].Time.Equal(all[len(all)-1].Time) {
		t.Errorf("the last 10 s have %d snapshots", len(later))
	}
	terminal.Run(t, u.Command(t, "demo", "--speed", "60")).See(`(?i)recording`).See(`OOM KILL`).Press("q").Exits(0)
	if _, err := os.Stat(u.StateDir); err == nil {
		t.Error("the demo wrote to the user's state")
	}
}

func TestDemoNamesNoMachine(t *testing.T) {
	private := regexp.MustCompile(`/(tmp|home|root|var/tmp)/`)
	for _, s := range samplesOf(t, demoFile) {
		stream.MapText(&s, func(text string) string {
			if private.MatchString(text) || s.Host != "demo" {
				t.Fatalf("on %s: %q", s.Host, text)
			}
			return text
		})
	}
}

func TestReplayOfBadFiles(t *testing.T) {
	u := lab.NewUser(t)
	demo, err := os.ReadFile(demoFile)
	lab.Check(t, err)
	hurt := bytes.Clone(demo)
	hurt[len(hurt)/2] ^= 1
	for name, data := range map[string][]byte{"text": []byte("hello\n"), "empty": nil, "hurt": hurt, "cut": demo[:len(demo)-20]} {
		lab.Check(t, os.WriteFile(filepath.Join(u.Home, name), data, 0o600))
	}
	for _, name := range []string{"text", "empty", "absent"} {
		if r := u.Run(t, "replay", "--json", name); r.Code != 1 || !strings.Contains(r.Stderr, name) || r.Stdout != "" {
			t.Errorf("%s: %+v", name, r)
		}
	}
	whole := len(lines[monitor.Snapshot](t, u.Run(t, "demo", "--json")))
	for _, name := range []string{"hurt", "cut"} {
		r := u.Run(t, "replay", "--json", name)
		if lost := whole - len(lines[monitor.Snapshot](t, r)); lost < 0 || lost > 10 || !strings.Contains(r.Stderr, "damaged") {
			t.Errorf("%s lost %d snapshots, and said %q", name, lost, r.Stderr)
		}
	}
	for _, flags := range [][]string{{"--speed", "0"}, {"--speed", "NaN"}, {"--seek", "soon"}, {"--seek", "10h"}} {
		if r := u.Run(t, append([]string{"demo", "--json"}, flags...)...); r.Code != 2 || !strings.Contains(r.Stderr, flags[0]) {
			t.Errorf("%v: %+v", flags, r)
		}
	}
}
