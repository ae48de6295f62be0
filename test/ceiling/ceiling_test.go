package ceiling

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// stepBytes is a lab model's tensors less the input embedding, from its recipe:
// Q8_0 matrices, F32 norms, and a vocabulary of 1,664.
func stepBytes(m lab.Model) float64 {
	w, layers := float64(m.Width), float64(m.Layers)
	return (layers*(2+0.5+9)*w*w+1664*w)*34/32 + (2*layers+1)*w*4
}

// shortRounds is for tests that wait for rounds, and do not judge a speed.
const shortRounds = "--interval=250ms"

func watchAtTenGBs(t *testing.T, u *lab.User, target string) *lab.Watch {
	return u.Watch(t, shortRounds, "--bandwidth", "10", target)
}

func hasCeiling(s monitor.Server) bool { return s.CeilingTokS != nil }

func hasNote(text string) func(monitor.Server) bool {
	return func(s monitor.Server) bool {
		return slices.ContainsFunc(s.Notes, func(n sample.Note) bool { return strings.Contains(n.Message, text) })
	}
}

func verdict(code string) func(monitor.Server) bool {
	return func(s monitor.Server) bool { return s.Verdict != nil && string(s.Verdict.Code) == code }
}

func wantStep(t *testing.T, s monitor.Server, m lab.Model) {
	t.Helper()
	if float64(*s.StepBytes) != stepBytes(m) || slices.Contains(s.Estimated, "ceiling_tok_s") {
		t.Errorf("a step reads %d bytes, want exactly %.0f; estimated %v", *s.StepBytes, stepBytes(m), s.Estimated)
	}
}

func TestCeilingOfARealServerFollowsTheMeasurement(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	server, u := lab.StartLlama(t, lab.Options{Model: lab.Small, Args: []string{"-c", "4096"}}), lab.NewUser(t)
	w := u.Watch(t, "--interval=500ms", server.URL)
	s := w.UntilServer(t, "the hint to measure", hasNote("Run llmtop bandwidth --device cpu"))
	if s.CeilingTokS != nil || s.CeilingSource != nil {
		t.Errorf("a ceiling before any measurement: %+v", s)
	}
	lines, _ := measure(t, u, "--device", "cpu", "--sizes-mib", "64", "--iters", "3")
	bytesPerSecond := best(lines).GBs * 1e9
	s = w.UntilServer(t, "a ceiling", hasCeiling)
	if want := bytesPerSecond / stepBytes(lab.Small); !lab.Within(*s.CeilingTokS, want, 0.002) || *s.CeilingSource != "measured" {
		t.Errorf("ceiling %v (%s), want %v", *s.CeilingTokS, *s.CeilingSource, want)
	}

	server.Generate(t, lab.Request{Tokens: 4000})
	s = w.UntilServer(t, "generation", func(s monitor.Server) bool { return maybe.Value(s.StreamTokS) > 0 && s.CeilingUsed != nil })
	want := min(*s.DecodeTokS, *s.StreamTokS) * float64(*s.StepBytes) / bytesPerSecond
	if math.Abs(*s.CeilingUsed-want) > 0.002+0.05*want {
		t.Errorf("%.1f tok/s is %.3f of the ceiling, want %.3f", *s.DecodeTokS, *s.CeilingUsed, want)
	}
}

// BenchmarkShareOfTheCeiling fails if a real server beats its ceiling. It needs a quiet machine, where nothing lowers the measurement.
func BenchmarkShareOfTheCeiling(b *testing.B) {
	if !lab.Isolated(b) {
		return
	}
	lines, _ := measure(b, lab.NewUser(b), "--device", "cpu")
	limit := best(lines).GBs * 1e9 / stepBytes(lab.Large)
	server := lab.StartLlama(b, lab.Options{Model: lab.Large, Args: []string{"-c", "2048", "-t", fmt.Sprint(runtime.NumCPU())}})
	stream := server.Generate(b, lab.Request{Tokens: 100})
	stream.Wait(b)
	arrivals := stream.Arrivals()
	seen := float64(len(arrivals)-1) / arrivals[len(arrivals)-1].Sub(arrivals[0]).Seconds()
	b.ReportMetric(seen/limit, "speed/ceiling")
	if seen >= limit {
		b.Errorf("the client saw %.1f tok/s, and the ceiling is %.1f", seen, limit)
	}
}

var cacheLine = regexp.MustCompile(`size = +([\d.]+) MiB \( *(\d+) cells`)

func TestKVBytesMatchTheServersLog(t *testing.T) {
	t.Parallel()
	lab.EachLlama(t, func(t *testing.T, release lab.Release) {
		for _, cache := range []string{"f16", "q8_0", "q4_0"} {
			server := lab.StartLlama(t, lab.Options{Release: release, Args: []string{"-c", "32768", "-np", "1", "-ctk", cache, "-v", "--no-warmup"}})
			match := cacheLine.FindStringSubmatch(server.Log())
			if match == nil {
				t.Fatal("the log does not give the cache's size")
			}
			size, _ := strconv.ParseFloat(match[1], 64)
			cells, _ := strconv.ParseFloat(match[2], 64)
			s := watchAtTenGBs(t, lab.NewUser(t), server.URL).UntilServer(t, "a ceiling", hasCeiling)
			if wantStep(t, s, lab.Tiny); !lab.Within(*s.KVBytesPerToken, size*mib/cells, 0.001) || *s.CeilingSource != "flag" || s.ContextRoom == nil {
				t.Errorf("%s: %d bytes a token; the log has %s", cache, *s.KVBytesPerToken, match[0])
			}
			server.Kill()
		}
	})
}

func TestOllamaTellsItsTensorsToAnotherUser(t *testing.T) {
	t.Parallel()
	lab.NeedRoot(t)
	lab.EachOllama(t, func(t *testing.T, release lab.Release) {
		server := lab.StartOllama(t, lab.Options{Release: release, UID: 61001})
		server.Create(t, "tiny", lab.Tiny)
		server.Generate(t, lab.Request{Tokens: 2}).Wait(t)
		s := watchAtTenGBs(t, lab.NewUserAs(t, 61002), server.URL).UntilServer(t, "a ceiling", hasCeiling)
		// Two layers, with 64 keys and 64 values of two bytes.
		if wantStep(t, s, lab.Tiny); *s.KVBytesPerToken != 512 {
			t.Errorf("%d bytes a token", *s.KVBytesPerToken)
		}
	})
}

// copyModel gives a server its own file, which it has read whole once it is ready.
func copyModel(t *testing.T) string {
	whole, err := os.ReadFile(lab.Tiny.Path(t))
	lab.Check(t, err)
	path := filepath.Join(lab.TempDir(t, 0), "m.gguf")
	lab.Check(t, os.WriteFile(path, whole, 0o600))
	return path
}

func TestSplitModel(t *testing.T) {
	t.Parallel()
	prefix := filepath.Join(t.TempDir(), "m")
	split := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(lab.Llama9222.Path(t)), "llama-gguf-split"), "--split-max-tensors", "8", lab.Tiny.Path(t), prefix)
	if out, err := split.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	server := lab.StartLlama(t, lab.Options{NoModel: true, Args: []string{"-m", prefix + "-00001-of-00003.gguf"}})
	wantStep(t, watchAtTenGBs(t, lab.NewUser(t), server.URL).UntilServer(t, "a ceiling", hasCeiling), lab.Tiny)
}

func TestModelInAnotherMountNamespace(t *testing.T) {
	t.Parallel()
	lab.NeedRoot(t)
	inner, port := t.TempDir(), fmt.Sprint(lab.FreePort(t))
	lab.Check(t, os.WriteFile(filepath.Join(inner, "m.gguf"), []byte("the host has another file at this path"), 0o600))
	lab.Start(t, lab.Command{Args: []string{
		lab.Program(t, "unshare"), "-m", "sh", "-c", `mount --bind "$1" "$2" && cd "$2" && exec "$3" -m m.gguf -t 1 --port "$4"`,
		"sh", filepath.Dir(copyModel(t)), inner, lab.Llama9222.Path(t), port,
	}})
	wantStep(t, watchAtTenGBs(t, lab.NewUser(t), port).UntilServer(t, "a ceiling", hasCeiling), lab.Tiny)
}

func TestCutOffModelGivesAReasonAndNoFigure(t *testing.T) {
	t.Parallel()
	path := copyModel(t)
	server := lab.StartLlama(t, lab.Options{NoModel: true, Args: []string{"-m", path, "--no-mmap"}})
	lab.Check(t, os.Truncate(path, 1<<20))
	if s := watchAtTenGBs(t, lab.NewUser(t), server.URL).UntilServer(t, "the reason", hasNote("cut off")); s.CeilingTokS != nil {
		t.Errorf("a ceiling of %v", *s.CeilingTokS)
	}
}

func TestUnreadableModelIsEstimated(t *testing.T) {
	t.Parallel()
	lab.NeedRoot(t)
	server := lab.StartLlama(t, lab.Options{NoModel: true, Args: []string{"-m", copyModel(t)}})
	s := watchAtTenGBs(t, lab.NewUserAs(t, 61002), server.URL).UntilServer(t, "a ceiling", hasCeiling)
	if want := stepBytes(lab.Tiny) + 1664*256*34/32; float64(*s.StepBytes) != want || !slices.Contains(s.Estimated, "ceiling_tok_s") {
		t.Errorf("a step of %d bytes, want %.0f; estimated %v", *s.StepBytes, want, s.Estimated)
	}
}

func TestServerOnAGPU(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	server := lab.StartLlama(t, lab.Options{Args: []string{"-c", "32768", "-np", "1", "--metrics"}})
	u := withGPU(t, both, "GPUS=2", fmt.Sprintf("COMPUTE=1:%d:900 1:%d:4096", server.PID, os.Getpid()))
	w := u.Watch(t, "--interval=500ms", server.URL)
	s := w.UntilServer(t, "a ceiling", hasCeiling)
	if *s.GPUMemoryBytes != 900*mib || !slices.Equal(s.GPUs, []int{1}) || *s.CeilingSource != "datasheet" || !lab.Within(*s.CeilingTokS, 3352.32e9/stepBytes(lab.Tiny), 0.001) {
		t.Errorf("%+v", s)
	}
	server.Generate(t, lab.Request{Tokens: 30000})
	if s = w.UntilServer(t, "the neighbour", verdict("gpu_shared")); !lab.Within(*s.TokensPerJoule, *s.DecodeTokS/350.5, 0.05) {
		t.Errorf("%v tokens a joule at %v tok/s and 350.5 W", *s.TokensPerJoule, *s.DecodeTokS)
	}
	if _, stderr := measure(t, u, append(quick, "--device", "1")...); !strings.Contains(stderr, fmt.Sprintf(":%d is busy", server.Port)) {
		t.Errorf("no warning of the busy server: %s", stderr)
	}
	w.UntilServer(t, "the measured ceiling", func(s monitor.Server) bool { return hasCeiling(s) && *s.CeilingSource == "measured" })
	u.Env = append(u.Env, "STANDIN_GBS=100")
	if _, stderr := measure(t, u, append(quick, "--device", "1")...); !strings.Contains(stderr, "saved figure, which stays") {
		t.Errorf("a disturbed run replaced a better one: %s", stderr)
	}
	server.Generate(t, lab.Request{Tokens: 10})
	w.UntilServer(t, "the queue", verdict("queueing"))
}

func TestHungDriverCostsOnlyTheGPUsRow(t *testing.T) {
	t.Parallel()
	server, hang := lab.StartLlama(t, lab.Options{}), filepath.Join(t.TempDir(), "hang")
	lab.Check(t, os.WriteFile(hang, nil, 0o600))
	w := withGPU(t, both, "nvmlInit_v2="+hang).Watch(t, server.URL)
	w.Until(t, "the reason, beside a server that is still watched", func(s monitor.Snapshot) bool {
		h := s.Hosts[0]
		return len(h.GPUs) == 0 && strings.Contains(fmt.Sprint(h.Notes), "driver does not answer") && s.Servers[0].State == monitor.Idle
	})
	lab.Check(t, os.Remove(hang))
	w.Until(t, "the GPU", func(s monitor.Snapshot) bool { return len(s.Hosts[0].GPUs) == 1 && len(s.Hosts[0].Notes) == 0 })
}
