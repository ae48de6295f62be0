//go:build linux

package gpucheck

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// The models are far larger than any GPU's caches, and fit a card of 6 GB.

func denseModel() lab.Model {
	if *rehearsal {
		return lab.Model{Width: 512, Layers: 12}
	}
	return lab.Model{Width: 4096, Layers: 12}
}

func expertModel() lab.Model {
	model := denseModel()
	model.Architecture, model.Layers = lab.Qwen3MoE, 10
	return model
}

// contextTokens lasts some rounds at any GPU's speed.
func contextTokens() int {
	if *rehearsal {
		return 1024
	}
	return 16384
}

func hasLlama() bool {
	_, err := exec.LookPath(*llamaPath)
	return err == nil
}

// startLlama does not wait for the server. Its log is kept with the results.
func (r *rig) startLlama(t *testing.T, model lab.Model, args ...string) *lab.Server {
	program, err := exec.LookPath(*llamaPath)
	if err != nil {
		t.Skipf("%v: name one with LLAMA_SERVER=", err)
	}
	s := &lab.Server{Release: "llama-server", Port: lab.FreePort(t)}
	s.Client = &lab.Client{URL: fmt.Sprintf("http://127.0.0.1:%d", s.Port)}
	args = append(args, "-m", model.Path(t), "--port", fmt.Sprint(s.Port), "-c", fmt.Sprint(contextTokens()), "-np", "1", "-sm", "none")
	// A variable, as older builds have no such flag. The server is to place the model as it is told.
	env := append([]string{"LLAMA_ARG_FIT=off", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "HOME=" + t.TempDir()}, r.env...)
	if *rehearsal { // it has the real loader, and takes lavapipe when told to
		env = append(env, "LD_LIBRARY_PATH=", "GGML_VK_VISIBLE_DEVICES=0")
		args = append(args, "-t", "1", "--no-warmup")
	}
	s.Process = lab.Start(t, lab.Command{Args: append([]string{program}, args...), Env: env})
	t.Cleanup(func() { save(t, ".log", s.Log()) })
	return s
}

func (r *rig) shown(t *testing.T, s monitor.Snapshot) monitor.GPU {
	gpus := s.Hosts[0].GPUs
	at := slices.IndexFunc(gpus, func(g monitor.GPU) bool { return g.Index == r.gpu.Index })
	if at < 0 {
		t.Fatalf("the GPU is not shown: %+v", s.Hosts[0])
	}
	return gpus[at]
}

// watchRecording starts to record a server, with what the stand-ins have been told since u was made.
func (r *rig) watchRecording(t *testing.T, u *lab.User, s *lab.Server) *lab.Watch {
	u.Env = append(u.Env, r.env...)
	w := u.Watch(t, "--record", outPath(t, ".gz"), "--log", s.LogPath, fmt.Sprint(s.Port))
	w.Next(t)
	return w
}

// measuredUser has a figure for the GPU, and for RAM if that is to hold part of a model.
func (r *rig) measuredUser(t *testing.T, ram bool) *lab.User {
	u := r.user(t)
	if *rehearsal && !ram {
		return u
	}
	r.mustMeasure(t, u, "gpu", largeRead(), "--graph-mib", "1")
	if !ram {
		return u
	}
	args := []string{"bandwidth", "--device", "cpu", "--iters", "5"}
	if *rehearsal {
		args = append(args, "--sizes-mib", "64")
	}
	if result := u.Run(t, args...); result.Code != 0 {
		t.Fatalf("measuring RAM: %s", result.Stderr)
	}
	return u
}

// observation is what a client and llmtop saw of the same reply.
type observation struct {
	Args       []string `json:"args"`
	ModelBytes int64    `json:"model_bytes"`
	ClientTokS float64  `json:"client_tok_s"`
	ShownTokS  float64  `json:"shown_tok_s"`
	last       monitor.Snapshot
}

// observe has the server generate for some rounds, and keeps the client's figures beside the recording.
func observe(t *testing.T, s *lab.Server, w *lab.Watch, model lab.Model) observation {
	const rounds = 4
	info, err := os.Stat(model.Path(t))
	lab.Check(t, err)
	o := observation{Args: s.Args[1:], ModelBytes: info.Size()}
	stream := s.Generate(t, lab.Request{Tokens: contextTokens() - 100})
	stream.WaitFor(t, 3)
	w.Fresh(t)
	first := w.Next(t)
	for range rounds {
		o.last = w.Next(t)
		o.ShownTokS += maybe.Value(o.last.Servers[0].DecodeTokS) / rounds
	}
	o.ClientTokS = float64(stream.CountAt(o.last.Time)-stream.CountAt(first.Time)) / o.last.Time.Sub(first.Time).Seconds()
	stream.Cancel()
	save(t, ".jsonl", w.Stop(t, os.Interrupt).Stdout)
	text, err := json.MarshalIndent(o, "", "  ")
	lab.Check(t, err)
	save(t, ".json", string(text)+"\n")
	judgeSpeed(t, lab.Within(o.ShownTokS, o.ClientTokS, 0.1), "llmtop shows %.1f tok/s, and the client counts %.1f", o.ShownTokS, o.ClientTokS)
	return o
}

func verdict(e monitor.Server) sample.NoteCode {
	return maybe.Value(e.Verdict).Code
}

func modelMiB(t *testing.T, model lab.Model) float64 {
	info, err := os.Stat(model.Path(t))
	lab.Check(t, err)
	return float64(info.Size()) / mib
}

func TestPlacement(t *testing.T) {
	for _, c := range []struct {
		name  string
		model func() lab.Model
		args  []string
		// The share of the weights on the GPU lies between these.
		least, most float64
	}{
		{"DenseModel", denseModel, []string{"-ngl", "99"}, 0.99, 1},
		{"MixtureOfExperts", expertModel, []string{"-ngl", "99"}, 0.99, 1},
		{"PartialOffload", denseModel, []string{"-ngl", "6"}, 0.35, 0.65},
		{"ExpertsInRAM", expertModel, []string{"-ngl", "99", "-ot", "exps=CPU"}, 0.01, 0.35},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, model, spills := newRig(t), c.model(), c.most < 1
			s := r.startLlama(t, model, c.args...)
			s.WaitReady(t)
			u := r.measuredUser(t, spills)
			r.pretend("COMPUTE=0:%d:%.0f", s.PID, modelMiB(t, model)*c.most+12)
			o := observe(t, s, r.watchRecording(t, u, s), model)

			e := o.last.Servers[0]
			share, held, ceiling := maybe.Value(e.GPUShare), maybe.Value(e.GPUMemoryBytes), maybe.Value(e.CeilingTokS)
			t.Logf("%.0f%% is on the GPU, which holds %d MiB for it; the verdict is %q", 100*share, held/mib, verdict(e))
			if share < c.least || share > c.most || !slices.Equal(e.GPUs, []int{r.gpu.Index}) {
				t.Errorf("want %.0f%% to %.0f%% on GPU %d, not on %v", 100*c.least, 100*c.most, r.gpu.Index, e.GPUs)
			}
			// The input embedding stays in RAM. The KV cache, buffers and the driver's context come on top.
			weights := float64(o.ModelBytes)
			if float64(held) < 0.8*c.least*weights || float64(held) > c.most*weights+3*gib {
				t.Errorf("that is not the memory of a model of %d MiB", o.ModelBytes/mib)
			}
			if (verdict(e) == sample.NoteCPUSpill) != spills {
				t.Errorf("want %s just where part of the model is in RAM", sample.NoteCPUSpill)
			}
			if ceiling == 0 {
				t.Fatalf("it has no ceiling: %+v", e.Notes)
			}
			judgeSpeed(t, o.ClientTokS <= 1.05*ceiling, "its ceiling is %.1f tok/s, of which it reaches %.0f%%", ceiling, 100*o.ClientTokS/ceiling)
		})
	}
}

func TestSecondProcess(t *testing.T) {
	r, model := newRig(t), denseModel()
	s := r.startLlama(t, model, "-ngl", "99")
	s.WaitReady(t)
	u := r.measuredUser(t, false)
	tenant := r.startTenant(t, "work", 512*mib)
	r.pretend("COMPUTE=0:%d:%.0f 0:%d:512", s.PID, modelMiB(t, model)+12, tenant.PID)
	o := observe(t, s, r.watchRecording(t, u, s), model)

	holders := r.shown(t, o.last).Processes
	isTenant := func(p monitor.GPUProcess) bool {
		return p.PID == tenant.PID && p.Name != nil && p.ServerID == nil && maybe.Value(p.Bytes) >= 512*mib
	}
	isServer := func(p monitor.GPUProcess) bool { return p.PID == s.PID && p.ServerID != nil }
	if !slices.ContainsFunc(holders, isTenant) || !slices.ContainsFunc(holders, isServer) {
		t.Errorf("want processes %d and %d among the holders. In a container, use the host's PID namespace", s.PID, tenant.PID)
	}
	// Other drivers do not tell a program that computes through Vulkan from a desktop.
	if got := verdict(o.last.Servers[0]); r.gpu.UsesCUDA() && got != sample.NoteGPUShared {
		t.Errorf("the verdict is %q, want %s", got, sample.NoteGPUShared)
	}
}

func TestGPUOutOfMemory(t *testing.T) {
	r, model := newRig(t), denseModel()
	model.Path(t)
	r.startTenant(t, "fill", gib)
	if *rehearsal { // llama.cpp's Vulkan back end then fails as it does on a full card
		r.env = append(r.env, "GGML_VK_FORCE_MAX_ALLOCATION_SIZE=4096", "GGML_VK_FORCE_MAX_BUFFER_SIZE=4096")
	}
	s := r.startLlama(t, model, "-ngl", "99")
	w := r.watchRecording(t, r.user(t), s)
	lab.Until(t, "the server's end", func() bool {
		status, _ := s.Get(t, "/health")
		if status == http.StatusOK {
			t.Skip("the driver moved memory to RAM, and did not refuse it")
		}
		return !s.Running()
	})
	for deadline := time.Now().Add(15 * time.Second); time.Now().Before(deadline) && len(w.Events(monitor.GPUOOM)) == 0; {
		w.Next(t)
	}
	save(t, ".jsonl", w.Stop(t, os.Interrupt).Stdout)
	events := w.Events(monitor.GPUOOM)
	if len(events) == 0 {
		t.Fatal("no gpu_oom event came")
	}
	t.Logf("%s. %s", events[0].Message, maybe.Value(events[0].Advice))
}
