package compare

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/text"
)

// Measured names what a run measured, in a few words each; empty where unknown.
type Measured struct {
	Model    string `json:"model"`
	Engine   string `json:"engine"`
	Hardware string `json:"hardware"`
}

// MeasuredBy describes a run.
func MeasuredBy(run record.Run) Measured {
	var models, engines, machines []string
	for _, s := range run.Setups {
		if s.Model == "" { // it never started
			continue
		}
		model, quant := modelName(run, s), maybe.Value(s.Quant)
		if !strings.Contains(strings.ToLower(model), strings.ToLower(quant)) {
			model += " " + quant
		}
		// Settings can give one file several names.
		renamed := s.Variant != "" && s.ModelBytes != nil && len(models) > 0 && *s.ModelBytes == maybe.Value(run.Setups[0].ModelBytes)
		if !renamed {
			models = append(models, model)
		}
		engines = append(engines, strings.TrimSpace(s.Engine+" "+maybe.Value(s.Version)))
		machines = append(machines, hardwareName(s))
	}
	return Measured{oneOrCount(models, "models"), oneOrCount(engines, "engines"), oneOrCount(machines, "machines")}
}

// modelName is that of the model's file, where a run's settings call it by different names.
func modelName(run record.Run, s record.Setup) string {
	otherName := func(other record.Setup) bool { return other.Model != "" && other.Model != s.Model }
	file := slices.IndexFunc(s.Flags, func(word string) bool { return strings.HasSuffix(word, ".gguf") })
	if s.Variant == "" || file < 0 || !slices.ContainsFunc(run.Setups, otherName) {
		return s.Model
	}
	return strings.TrimSuffix(path.Base(s.Flags[file]), ".gguf")
}

func oneOrCount(names []string, plural string) string {
	var distinct []string
	for _, name := range names {
		if name != "" && !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	if len(distinct) > 2 {
		return fmt.Sprintf("%d %s", len(distinct), plural)
	}
	return strings.Join(distinct, " and ")
}

// cpuFiller is the part of a CPU's name that tells nobody which it is.
var cpuFiller = text.Pattern(`(?i)\((R|TM)\)| \d+-Core| Processor| CPU| @ .*| with Radeon.*`)

// hardwareName is the GPUs, unless the model is known to be off them, and else the CPU.
func hardwareName(s record.Setup) string {
	h := s.Hardware
	if h == nil {
		return ""
	}
	cpu := fmt.Sprintf("%s (%d cores)", cpuFiller().ReplaceAllString(cmp.Or(maybe.Value(h.CPU), h.Arch), ""), h.Cores)
	share := maybe.Or(s.GPUShare, 1)
	if len(h.GPUs) == 0 || share == 0 {
		return cpu
	}
	gpus := strings.Join(h.GPUs, " + ")
	alike := !slices.ContainsFunc(h.GPUs, func(name string) bool { return name != h.GPUs[0] })
	if alike && len(h.GPUs) > 1 {
		gpus = fmt.Sprintf("%d × %s", len(h.GPUs), h.GPUs[0])
	}
	if share < 0.99 {
		return gpus + " + " + cpu
	}
	return gpus
}
