// Package llamaswap finds and watches llama-swap, a proxy that starts a server
// for each model as it is asked for. It never asks for /upstream, which loads a
// model, nor for /unload.
package llamaswap

import (
	"context"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/text"
)

// Engine is llama-swap.
type Engine struct {
	// Backends are the engines whose activity can be read behind it.
	Backends []engines.Engine
}

// Name is the engine's name in snapshots.
func (Engine) Name() string { return "llama-swap" }

// Launch reads the address that it listens on.
func (Engine) Launch(argv, _ []string) (engines.Launch, bool) {
	if len(argv) == 0 {
		return engines.Launch{}, false
	}
	// A build from source is named for its platform.
	program, _, _ := strings.Cut(filepath.Base(argv[0]), "-linux-")
	program, _, _ = strings.Cut(program, "-darwin-")
	f := engines.Flags{Args: argv[1:]}
	if program != "llama-swap" || f.Has("-version", "--version", "-h", "-help", "--help") {
		return engines.Launch{}, false
	}
	launch := engines.Launch{DefaultPorts: []int{8080}, TLS: f.Value("-tls-cert-file", "--tls-cert-file") != ""}
	if launch.TLS {
		launch.DefaultPorts = []int{8443}
	}
	if host, port, err := net.SplitHostPort(f.Value("-listen", "--listen")); err == nil {
		number, _ := strconv.ParseUint(port, 10, 16)
		launch.Host, launch.Port = host, int(number)
	}
	launch.Settings.Flags = text.ScrubArgs(f.Args)
	return launch, true
}

// Recognise asks for the running models.
func (Engine) Recognise(ctx context.Context, c *engines.Client) (bool, error) {
	_, err := running(ctx, c)
	if engines.Code(err) != 0 && !engines.Denied(err) {
		return false, nil
	}
	return err == nil, err
}

// process is a model's server. Before version 186, only Model and State are told.
type process struct {
	Model   string `json:"model"`
	State   string `json:"state"`
	Command string `json:"cmd"`
	Address string `json:"proxy"`
}

func running(ctx context.Context, c *engines.Client) ([]process, error) {
	reply, err := engines.Get[struct {
		Running []process `json:"running"`
	}](ctx, c, "/running")
	if err == nil && reply.Running == nil {
		err = &engines.ReplyError{Reason: "/running holds no list of models"}
	}
	return reply.Running, err
}
