package ollama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/engines/llama"
	"llmtop/internal/engines/wording"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Takes implements engines.Planner. Whatever is not a file can be one of Ollama's models.
func (Engine) Takes(model string) bool { return !llama.Engine{}.Takes(model) }

// Plan implements engines.Planner. The flags are those of the runner, which is a llama-server.
func (e Engine) Plan(ctx context.Context, r engines.PlanRequest) (engines.Plan, error) {
	given := engines.Flags{Args: r.Flags, Env: r.Env}
	asked, err := llama.PlanSettings(given)
	if err != nil {
		return engines.Plan{}, err
	}
	url := e.AddressURL(given.Value(e.AddressVariable()))
	client := engines.NewClient(engines.Endpoint{URL: url})
	reply, err := showWhole(ctx, client, r.Model)
	switch {
	case engines.Code(err) == http.StatusNotFound:
		return engines.Plan{}, errors.New("there is no such file, and Ollama has no such model: see ollama list")
	case err != nil:
		return engines.Plan{}, fmt.Errorf("there is no such file, and Ollama cannot be asked for it at %s: %s", text.Scrub(url), client.Explain(err))
	}
	// The shell's variables come first, so that a user can try other values.
	serverEnv, serverKnown := r.ServerEnv(url)
	variables := engines.Flags{Env: slices.Concat(r.Env, serverEnv)}
	setCacheType := strings.ToLower(variables.Value("OLLAMA_KV_CACHE_TYPE"))
	slots := cmp.Or(maybe.Value(asked.Parallel), maybe.Value(variables.Int("OLLAMA_NUM_PARALLEL")), 1)
	ownContext := reply.parameter("num_ctx")
	perSlot := cmp.Or(ownContext, maybe.Value(variables.Int("OLLAMA_CONTEXT_LENGTH")), defaultContext(r.VRAMBytes))
	cacheType := cmp.Or(setCacheType, "f16")
	defaults := []string{"-c", fmt.Sprint(perSlot * slots), "-np", fmt.Sprint(slots), "-ctk", cacheType, "-ctv", cacheType}
	s, err := llama.PlanSettings(engines.Flags{Args: append(defaults, r.Flags...), Env: r.Env})
	if err != nil {
		return engines.Plan{}, err
	}
	if hasOwnRunner((&watcher{client: client}).readVersion(ctx)) {
		s.Layout.PromptCache, s.Layout.Checkpoints = false, 0
	}
	const projectorNumberBytes = 2
	return engines.Plan{
		Name:           text.Clean(r.Model),
		Metadata:       reply.metadata,
		Tensors:        reply.tensors,
		ProjectorBytes: projectorNumberBytes * reply.projectorNumbers,
		Settings:       s,
		Assumed:        assumed(serverKnown),
		CapsContext:    true,
		Command: func(c sample.Change) string {
			c.CacheType = cmp.Or(c.CacheType, asked.CacheTypeK, setCacheType)
			c.Context = cmp.Or(c.Context, maybe.Value(s.Context))
			c.GPULayers = cmp.Or(c.GPULayers, asked.GPULayers)
			c.PromptCacheMiB = cmp.Or(c.PromptCacheMiB, asked.CacheRAMMiB)
			return serveCommand(wording.Change(e.Name(), &s, c), slots, ownContext, c.Context/slots)
		},
	}, nil
}

func assumed(serverKnown bool) string {
	const loaded = " If the model is loaded now, unload it first: it counts again under others."
	if serverKnown {
		return "The settings are those of the running Ollama, unless OLLAMA_* variables in this shell say otherwise." + loaded
	}
	return "The running Ollama's settings cannot be read from here, so these are its defaults, or OLLAMA_* variables in this shell." + loaded
}

// hasOwnRunner reports whether a version is from before 0.30, whose runner saves no prompts in RAM.
func hasOwnRunner(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && major == 0 && minor < 30
}

func serveCommand(variables []string, slots, ownContext, context int64) string {
	if slots > 1 {
		variables = append(variables, fmt.Sprint("OLLAMA_NUM_PARALLEL=", slots))
	}
	command := strings.Join(append(variables, "ollama serve"), " ")
	if ownContext > 0 && ownContext != context {
		command += fmt.Sprintf("  # and set num_ctx to %d, as the model's own %d wins", context, ownContext)
	}
	return command
}

// defaultContext is Ollama's, which goes by the GPUs' memory.
func defaultContext(vramBytes int64) int64 {
	switch {
	case vramBytes >= 47<<30:
		return 262144
	case vramBytes >= 23<<30:
		return 32768
	}
	return 4096
}

// parameter is zero where the model does not set it.
func (s shown) parameter(name string) int64 {
	for line := range strings.Lines(s.parameters) {
		fields := strings.Fields(line)
		if len(fields) == 2 && fields[0] == name {
			n, _ := strconv.ParseInt(fields[1], 10, 32)
			return max(0, n)
		}
	}
	return 0
}
