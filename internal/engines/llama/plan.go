package llama

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/engines/wording"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

var (
	contextFlag      = []string{"-c", "--ctx-size"}
	cacheTypeFlags   = []string{"-ctk", "--cache-type-k", "-ctv", "--cache-type-v"}
	expertLayersFlag = []string{"-ncmoe", "--n-cpu-moe"}
	checkpointsFlag  = []string{"-ctxcp", "--ctx-checkpoints", "--swa-checkpoints"}
	cacheRAMFlag     = []string{"-cram", "--cache-ram"}
)

// Takes implements engines.Planner: the model is a file.
func (Engine) Takes(model string) bool {
	_, err := os.Stat(model)
	pathLike := strings.HasSuffix(strings.ToLower(model), ".gguf") || strings.IndexAny(model, "/.~") == 0
	return err == nil || pathLike
}

// Plan implements engines.Planner.
func (e Engine) Plan(_ context.Context, r engines.PlanRequest) (engines.Plan, error) {
	f := engines.Flags{Args: r.Flags, Env: r.Env}
	s, err := PlanSettings(f)
	if err != nil {
		return engines.Plan{}, err
	}
	plan := engines.Plan{Name: modelName("", r.Model), File: r.Model, Settings: s}
	plan.Command = func(c sample.Change) string {
		args := append([]string{"llama-server", "-m", r.Model}, withoutChanged(r.Flags, c)...)
		changed := strings.Fields(strings.Join(wording.Change(e.Name(), &s, c), " "))
		return engines.ShellLine(append(args, changed...))
	}
	return plan, nil
}

// PlanSettings reads flags that a user typed. Unlike a running server's, they can be wrong.
func PlanSettings(f engines.Flags) (sample.Settings, error) {
	counts := slices.Concat(contextFlag, expertLayersFlag, cacheRAMFlag, gpuLayersFlag, []string{"-np", "--parallel", "-ub", "--ubatch-size"})
	for i, arg := range f.Args {
		name, _, _ := strings.Cut(arg, "=")
		if name == "-m" || name == "--model" {
			return sample.Settings{}, engines.FlagError(name + " is not needed: the model is named before the --")
		}
		if !slices.Contains(counts, name) {
			continue
		}
		value := engines.Flags{Args: f.Args[i:min(i+2, len(f.Args))]}.Value(name)
		n, err := strconv.ParseInt(value, 10, 32)
		word := slices.Contains(gpuLayersFlag, name) && (value == "all" || value == "auto")
		negativeContext := n < 0 && slices.Contains(contextFlag, name)
		noNumber := err != nil && !word
		if noNumber || negativeContext {
			return sample.Settings{}, engines.FlagError(fmt.Sprintf("%s %q: give a whole number, in digits", name, text.Clean(value)))
		}
	}
	return settings(f), nil
}

// withoutChanged drops the flags that a change gives anew, with their values.
func withoutChanged(args []string, c sample.Change) []string {
	var names []string
	drop := func(changed bool, flag []string) {
		if changed {
			names = append(names, flag...)
		}
	}
	drop(c.Context > 0, contextFlag)
	drop(c.CacheType != "", cacheTypeFlags)
	drop(c.GPULayers != nil, gpuLayersFlag)
	drop(c.ExpertLayersInRAM != nil, expertLayersFlag)
	drop(c.PromptCacheMiB != nil, cacheRAMFlag)
	drop(c.Checkpoints != nil, checkpointsFlag)
	var kept []string
	for i := 0; i < len(args); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		switch {
		case !slices.Contains(names, strings.ReplaceAll(name, "_", "-")):
			kept = append(kept, args[i])
		case !joined:
			i++
		}
	}
	return kept
}
