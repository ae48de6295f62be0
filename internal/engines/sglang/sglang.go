// Package sglang finds and watches SGLang servers. It never asks for /health,
// which generates a token.
package sglang

import (
	"cmp"
	"context"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/engines/scrape"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Engine is SGLang.
type Engine struct{}

// Name is the engine's name in snapshots.
func (Engine) Name() string { return "sglang" }

// Launch knows `sglang serve`, the launch_server module, and the processes that they start.
func (Engine) Launch(argv, _ []string) (engines.Launch, bool) {
	program, args := engines.Program(argv)
	switch {
	case strings.HasPrefix(program, "sglang::"):
		return engines.Launch{Worker: true}, true
	case program == "sglang" && engines.Positional(args) == "serve":
		args = args[1:]
	case program != "sglang.launch_server":
		return engines.Launch{}, false
	}
	f := engines.Flags{Args: args}
	// Of several nodes, only the first serves the API.
	rank := f.Int("--node-rank")
	laterNode := rank != nil && *rank > 0
	if laterNode || f.Has("--help", "-h") {
		return engines.Launch{}, false
	}
	model := cmp.Or(f.Value("--model-path", "--model"), engines.Positional(args))
	return engines.Launch{
		Meter:        engines.MeterHTTP,
		Host:         cmp.Or(f.Value("--host"), "127.0.0.1"),
		Port:         f.Port("--port"),
		DefaultPorts: []int{30000},
		Key:          f.Value("--api-key"),
		TLS:          f.Value("--ssl-certfile") != "",
		File:         scrape.GGUF(model),
		Model:        text.Clean(cmp.Or(f.Value("--served-model-name"), model)),
		Settings: sample.Settings{
			Flags:       text.ScrubArgs(args),
			Context:     f.Int("--context-length"),
			Parallel:    f.Int("--max-running-requests"),
			SharedPool:  true,
			Speculative: f.Value("--speculative-algorithm") != "",
		},
	}, true
}

// Recognise goes by the owner that SGLang gives its models.
func (Engine) Recognise(ctx context.Context, c *engines.Client) (bool, error) {
	return openai.SignedBy(ctx, c, "sglang")
}

// Watch returns a reader for one server.
func (Engine) Watch(c *engines.Client) engines.Watcher { return dialect(time.Now).Watch(c) }
