package ceiling

import (
	"regexp"
	"slices"
	"testing"

	parser "github.com/gpustack/gguf-parser-go"

	"llmtop/internal/gguf"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func TestScratchBuffers(t *testing.T) {
	re := regexp.MustCompile(`CPU compute buffer size = +([\d.]+)`)
	for _, a := range lab.Architectures {
		model := lab.Model{Width: 512, Layers: 6, Architecture: a}
		for _, c := range []int64{8192, 32768} {
			flags := []string{"-c", map[int64]string{8192: "8192", 32768: "32768"}[c]}
			server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Model: model, Args: slices.Concat(flags, quickStart)})
			m := re.FindStringSubmatch(server.Log())
			server.Kill()
			shape := gguf.Read(model.Path(t))
			p := ceiling.New(&shape, sample.Settings{SharedPool: true}).Place(ceiling.Offload{})
			var lib float64
			func() {
				defer func() { _ = recover() }()
				f, err := parser.ParseGGUFFile(model.Path(t))
				lab.Check(t, err)
				e := f.EstimateLLaMACppRun(parser.WithLLaMACppContextSize(int32(c)), parser.WithFlashAttention(), parser.WithLLaMACppOffloadLayers(0), parser.WithParallelSize(4))
				d := e.Devices[0]
				lib = float64(d.Computation.Sum()) / mib
			}()
			t.Logf("%s %d log %v ours %.1f lib %.1f", a, c, m[1], p.Compute(&p.RAM, c)/mib, lib)
		}
	}
}
