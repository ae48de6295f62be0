// Package vllm finds and watches vLLM servers.
package vllm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/engines/scrape"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Engine is vLLM.
type Engine struct{}

// Name is the engine's name in snapshots.
func (Engine) Name() string { return "vllm" }

var (
	commands      = []string{"vllm", "vllm-rs", "vllm.entrypoints.cli.main"}
	serverModules = []string{"vllm.entrypoints.openai.api_server", "vllm.entrypoints.launchers.api_server.entry"}
)

// Launch knows `vllm serve`, the API server's module, and the processes that they start.
func (Engine) Launch(argv, _ []string) (engines.Launch, bool) {
	program, args := engines.Program(argv)
	switch {
	case strings.HasPrefix(program, "VLLM::"):
		return engines.Launch{Worker: true}, true
	case slices.Contains(commands, program) && engines.Positional(args) == "serve":
		args = args[1:]
	case !slices.Contains(serverModules, program):
		return engines.Launch{}, false
	}
	f := engines.Flags{Args: args}
	// A headless node works for an API server on another machine.
	if f.Has("--help", "-h", "--headless") {
		return engines.Launch{}, false
	}
	model := cmp.Or(engines.Positional(args), f.Value("--model"))
	return engines.Launch{
		Meter:        engines.MeterHTTP,
		Host:         f.Value("--host"),
		Port:         f.Port("--port"),
		DefaultPorts: []int{8000},
		Key:          f.Value("--api-key"),
		Socket:       f.Value("--uds"),
		TLS:          f.Value("--ssl-certfile") != "",
		File:         scrape.GGUF(model),
		Model:        text.Clean(cmp.Or(f.Value("--served-model-name"), model)),
		Settings: sample.Settings{
			Flags:       text.ScrubArgs(args),
			Context:     f.Int("--max-model-len"),
			Parallel:    f.Int("--max-num-seqs"),
			SharedPool:  true,
			Speculative: f.Value("--speculative-config", "--speculative-model", "--speculative-config.method") != "",
		},
	}, true
}

// Recognise goes by the owner that vLLM gives its models.
func (Engine) Recognise(ctx context.Context, c *engines.Client) (bool, error) {
	is, err := openai.SignedBy(ctx, c, "vllm", "vllm-frontend-rs")
	if !engines.Denied(err) {
		return is, err
	}
	// Its key guards only /v1. /metrics would wake a llama-server, but that has no /version.
	if _, closed := engines.Get[struct{}](ctx, c, "/version"); closed == nil {
		if page, _ := dialect().Read(ctx, c); len(page) > 0 {
			return true, nil
		}
	}
	return false, err
}

// Watch returns a reader for one server.
func (Engine) Watch(c *engines.Client) engines.Watcher { return dialect().Watch(c) }
