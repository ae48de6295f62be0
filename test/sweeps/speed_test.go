package sweeps

import (
	"slices"
	"testing"

	"llmtop/test/lab"
)

// BenchmarkSweepSpeed gives the median of a sweep's generation speeds, each as a ratio to the server's own.
func BenchmarkSweepSpeed(b *testing.B) {
	// Ollama 0.24 leaves sampling out of its own time, which would show with a small model.
	model := lab.Model{Width: 1024, Layers: 8}
	for _, release := range lab.Installed(b) {
		b.Run(string(release), func(b *testing.B) {
			var s *lab.Server
			if release.IsOllama() {
				s = lab.StartOllama(b, lab.Options{Release: release})
				s.Create(b, "m", model, varied...)
			} else {
				s = lab.StartLlama(b, lab.Options{Release: release, Model: model, Args: []string{"-c", "2048"}})
			}
			var ratios []float64
			for b.Loop() {
				run := bench(b, lab.NewUser(b), s.URL, "--prompt-tokens 128 --gen-tokens 128 --repeat 5")
				for _, r := range run.Steps[0].Requests {
					ratios = append(ratios, *r.DecodeTokS / *r.Server.DecodeTokS)
				}
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "ratio")
		})
	}
}
