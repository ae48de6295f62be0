package monitor

import (
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
)

func TestAdviceComesFromTheModelsSum(t *testing.T) {
	container := func(bytes int64) *sample.Limit { return &sample.Limit{Bytes: bytes, Of: "container"} }
	card := func(r *rig) {
		g := r.gpu(0)
		g.Processes, g.MemoryTotal, g.MemoryFree = nil, new(int64(12<<30)), new(int64(12<<30))
	}
	// The model has 10.2 GiB of weights, and its 32,768 tokens take 3.05 GiB.
	for name, c := range map[string]struct {
		setUp       func(*rig, *deaths.Death)
		has, hasNot []string
	}{
		"far too low a limit": {
			func(_ *rig, d *deaths.Death) { d.Limit = container(300 << 20) },
			[]string{"10.2 weights + 3.1 KV cache + 0.1 buffers; the limit is 300 MiB.", "--memory 15100M", "it takes a smaller model"},
			[]string{"-ctk", "600M"},
		},
		"a prompt cache that outgrew the limit": {
			func(r *rig, d *deaths.Death) { d.Limit, r.model.Settings.Layout.PromptCache = container(16<<30), true },
			[]string{"Saved prompts come on top", "`--cache-ram 640`", "--memory 32768M"}, []string{"--memory 1", "-c "},
		},
		"others took the limit": {
			func(_ *rig, d *deaths.Death) { d.Limit, d.AnonymousBytes = container(13<<30), gb },
			[]string{"see what else takes memory"}, []string{"--memory 1"},
		},
		"a GPU that is too small": {
			func(r *rig, d *deaths.Death) { card(r); d.Cause, d.Subject.Loading = deaths.GPUMemory, true },
			[]string{"On GPU 0 it needs about 12.7 GiB", "12.0 GiB are free", "Shorten the context: `-c 13312`", "Put less on the GPU: `-ngl 35`"},
			[]string{"docker update", "smaller quant"},
		},
		"a GPU that it may have been loading onto": {
			func(r *rig, d *deaths.Death) { card(r); d.Limit, d.Subject.Loading = container(1<<30), true },
			[]string{"With all of it in RAM, it needs"}, nil,
		},
		"a projector": {
			func(r *rig, d *deaths.Death) {
				d.Limit, r.model.Settings.Layout.OtherFiles = container(300<<20), true
				r.shape.Beside = &sample.Beside{ProjectorBytes: 1 << 30}
			},
			[]string{"11.2 weights + 3.1 KV cache + 0.4 buffers"}, []string{"twice the limit"},
		},
		"a projector of unknown size": {
			func(r *rig, d *deaths.Death) { d.Limit, r.model.Settings.Layout.OtherFiles = container(300<<20), true },
			[]string{"--memory 600M", "twice the limit", "`llmtop fit` tells"}, []string{"needs about"},
		},
	} {
		r := newRig()
		r.model.Settings.Context = new(int64(32768))
		d := deaths.Death{
			Cause: deaths.Limit, Role: deaths.Main, At: time.Unix(1e9, 0).Add(time.Minute),
			Subject: sample.Subject{Key: "s", Engine: "llama-server", Container: "ai", Model: "m", Shape: &r.shape, Settings: r.model.Settings},
		}
		c.setUp(r, &d)
		r.round()
		advice := strings.Join(deaths.Advise(r.monitor.hosts[0].setupOf(d, nil)), "\n")
		for _, words := range c.has {
			if !strings.Contains(advice, words) {
				t.Errorf("%s: no %q in\n%s", name, words, advice)
			}
		}
		for _, words := range c.hasNot {
			if strings.Contains(advice, words) {
				t.Errorf("%s: %q in\n%s", name, words, advice)
			}
		}
	}
}
