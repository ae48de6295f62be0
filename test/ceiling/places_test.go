package ceiling

import (
	"debug/elf"
	"fmt"
	"image/color"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
	"llmtop/test/standin"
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
	withGPU(t, both, "COMPUTE="+strings.Join(list, " ")).Watch(t, server.URL).Until(t, "100 and 200 MiB", func(s monitor.Snapshot) bool {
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
	w := lab.NewUser(t).Watch(t, server.URL)
	w.Next(t)
	var s monitor.Server
	for i, context := range []int64{512, 1024, 512} {
		server.Post(t, "/api/generate", fmt.Sprintf(`{"model": "tiny", "options": {"num_ctx": %d}}`, context))
		s = w.UntilServer(t, "the new context", func(s monitor.Server) bool { return s.ContextTokens != nil && *s.ContextTokens == context })
		if verdict("reloading")(s) != (i == 2) {
			t.Errorf("after %d loads, the verdict is %v", i+1, s.Verdict)
		}
	}
}

func TestMeasuringFromTheScreen(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{})
	cmd := withGPU(t, both, "FREE_MIB=1024", fmt.Sprintf("COMPUTE=0:%d:900", server.PID)).Command(t, server.URL)
	screen, err := terminal.Open(120, 36, color.Black)
	lab.Check(t, err)
	lab.Check(t, screen.Start(cmd))
	defer func() {
		t.Log(screen.Text())
		screen.Close()
		_ = cmd.Wait()
	}()
	lab.Until(t, "the hint", func() bool {
		return strings.Contains(screen.Text(), "m measures") && strings.Contains(screen.Text(), "3352")
	})
	_, err = screen.Master.WriteString("m")
	lab.Check(t, err)
	lab.Until(t, "the figure", func() bool { return strings.Contains(screen.Text(), "measured just now") })
}

func TestStaticBuildSaysWhatItCannotDo(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, []string{standin.Driver})
	u.Binary = filepath.Join(t.TempDir(), "llmtop")
	build := exec.CommandContext(t.Context(), "go", "build", "-tags", "static", "-o", u.Binary, "llmtop/cmd/llmtop")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	file, err := elf.Open(u.Binary)
	lab.Check(t, err)
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Error("it needs a loader")
	}
	if result := u.Run(t, "bandwidth", "--device", "0"); result.Code != 1 || !strings.Contains(result.Stderr, "static build") {
		t.Errorf("%+v", result)
	}
}
