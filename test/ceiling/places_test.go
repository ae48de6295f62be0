package ceiling

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func TestInContainers(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	d.Run(t, "llm", append(lab.Limit(200), "--volume", filepath.Dir(copyModel(t))+":/models"), lab.Llama9222.Path(t), "-m", "/models/m.gguf", "-t", "1", "-c", "512")
	u := withGPU(t, both, fmt.Sprintf("COMPUTE=0:%d:700", d.MainPID(t, "llm")))
	u.Env = append(u.Env, "DOCKER_HOST="+d.Host)
	s := u.Watch(t).UntilServer(t, "a ceiling", hasCeiling)
	if wantStep(t, s, lab.Tiny); *s.GPUMemoryBytes != 700*mib || *s.Container != "llm" {
		t.Errorf("%+v", s)
	}

	out, err := d.Try("exec", "llm", lab.PlainBinary(t), "bandwidth", "--device", "cpu")
	if said := fmt.Sprint(out, err); err == nil || !strings.Contains(said, "are spare") || d.Inspect(t, "llm", ".State.OOMKilled") != "false" {
		t.Errorf("under a limit of 200 MiB: %s", said)
	}
}

func TestEachOllamaModelHasItsRunnersVRAM(t *testing.T) {
	t.Parallel()
	server := lab.StartOllama(t, lab.Options{})
	var list []string
	known := map[int]bool{}
	for i, model := range []lab.Model{lab.Tiny, {Width: 256, Layers: 3}} {
		server.Create(t, fmt.Sprint("m", i), model)
		server.Generate(t, lab.Request{Tokens: 2}).Wait(t)
		for _, pid := range server.Children() {
			if !known[pid] {
				known[pid], list = true, append(list, fmt.Sprintf("0:%d:%d", pid, 100*(i+1)))
			}
		}
	}
	withGPU(t, both, "COMPUTE="+strings.Join(list, " ")).Watch(t, shortRounds, server.URL).Until(t, "100 and 200 MiB", func(s monitor.Snapshot) bool {
		held := map[string]int64{}
		for _, e := range s.Servers {
			if e.Model != nil && e.GPUMemoryBytes != nil {
				held[*e.Model] = *e.GPUMemoryBytes / mib
			}
		}
		return held["m0:latest"] == 100 && held["m1:latest"] == 200
	})
}

func TestClientsThatDisagreeOnTheContextReloadTheModel(t *testing.T) {
	t.Parallel()
	server := lab.StartOllama(t, lab.Options{})
	server.Create(t, "tiny", lab.Tiny)
	w := lab.NewUser(t).Watch(t, shortRounds, server.URL)
	// A model that is there at the server's first answer does not count as a load.
	w.UntilServer(t, "an answer with no model", func(s monitor.Server) bool { return s.Version != nil })
	for i, context := range []int64{512, 1024, 512} {
		server.Post(t, "/api/generate", fmt.Sprintf(`{"model": "tiny", "options": {"num_ctx": %d}}`, context))
		s := w.UntilServer(t, "the new context", func(s monitor.Server) bool { return s.ContextTokens != nil && *s.ContextTokens == context })
		if verdict("reloading")(s) != (i == 2) {
			t.Errorf("after %d loads, the verdict is %v", i+1, s.Verdict)
		}
	}
}

func TestMeasuringFromTheScreen(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{})
	cmd := withGPU(t, both, "FREE_MIB=1024", fmt.Sprintf("COMPUTE=0:%d:900", server.PID)).Command(t, server.URL)
	terminal.Run(t, cmd).See(`of 3352, data sheet`).See(`○ idle`).See(`m measure`).Press("m").See(`of 29\d\d, measured`)
}
