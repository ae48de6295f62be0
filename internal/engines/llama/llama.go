// Package llama speaks to llama.cpp's llama-server.
package llama

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// Engine is llama-server.
type Engine struct{}

// Name implements engines.Engine.
func (Engine) Name() string { return "llama-server" }

// Launch implements engines.Engine.
func (Engine) Launch(args, env []string) (engines.Launch, bool) {
	if len(args) == 0 || !strings.HasPrefix(path.Base(args[0]), "llama-server") {
		return engines.Launch{}, false
	}
	f := engines.Flags{Args: args[1:], Env: env}
	if f.Has("--help", "-h", "--version", "--list-devices") {
		return engines.Launch{}, false
	}
	l := engines.Launch{
		Meter:       engines.MeterHTTP,
		Host:        f.Value("--host", "LLAMA_ARG_HOST"),
		Port:        f.Port("--port", "LLAMA_ARG_PORT"),
		DefaultPort: 8080,
		Prefix:      strings.TrimSuffix(f.Value("--api-prefix", "LLAMA_ARG_API_PREFIX"), "/"),
		TLS:         f.Value("--ssl-cert-file", "LLAMA_ARG_SSL_CERT_FILE") != "",
		File:        f.Value("-m", "--model", "LLAMA_ARG_MODEL"),
		Settings:    settings(f),
	}
	alias, _, _ := strings.Cut(f.Value("-a", "--alias", "LLAMA_ARG_ALIAS"), ",")
	l.Model = modelName(alias, l.File)
	if strings.HasSuffix(l.Host, ".sock") {
		l.Socket, l.Host = l.Host, ""
	}
	if seconds := f.Int("--sleep-idle-seconds"); seconds != nil && *seconds > 0 {
		l.SleepAfter = time.Duration(*seconds) * time.Second
	}
	return l, true
}

func settings(f engines.Flags) sample.Settings {
	s := sample.Settings{
		Flags:       sample.ScrubArgs(f.Args),
		Context:     f.Int("-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE"),
		Parallel:    f.Int("-np", "--parallel", "LLAMA_ARG_N_PARALLEL"),
		GPULayers:   f.Int("-ngl", "--gpu-layers", "--n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS"),
		CacheRAMMiB: f.Int("-cram", "--cache-ram", "LLAMA_ARG_CACHE_RAM"),
		CacheTypeK:  sample.Clean(f.Value("-ctk", "--cache-type-k", "LLAMA_ARG_CACHE_TYPE_K")),
		CacheTypeV:  sample.Clean(f.Value("-ctv", "--cache-type-v", "LLAMA_ARG_CACHE_TYPE_V")),
		SplitMode:   sample.Clean(f.Value("-sm", "--split-mode", "LLAMA_ARG_SPLIT_MODE")),
		NoMmap:      f.Has("--no-mmap", "LLAMA_ARG_NO_MMAP"),
		Mlock:       f.Has("--mlock", "LLAMA_ARG_MLOCK"),
		CPUExperts: f.Has("-cmoe", "--cpu-moe", "LLAMA_ARG_CPU_MOE") ||
			f.Value("-ncmoe", "--n-cpu-moe", "LLAMA_ARG_N_CPU_MOE", "-ot", "--override-tensor") != "",
		Speculative: f.Value("-md", "--model-draft", "--spec-draft-model", "-hfd", "--spec-type", "LLAMA_ARG_MODEL_DRAFT") != "",
	}
	s.SharedPool = s.Parallel == nil || *s.Parallel < 1 || f.Has("-kvu", "--kv-unified", "LLAMA_ARG_KV_UNIFIED")
	return s
}

var (
	fileEnding  = sample.Pattern(`(-\d{5}-of-\d{5})?\.gguf$`)
	buildNumber = sample.Pattern(`^b\d{4}`)
	quantName   = sample.Pattern(`(?i)(?:^|[-_.:])((?:I?Q\d(?:_[A-Z0-9]{1,3}){0,2})|BF16|F16|F32|MXFP4)(?:$|[-.])`)
)

// modelName prefers an alias, which by default is only the file's name or path.
func modelName(alias, file string) string {
	if alias != "" && alias != file && !strings.HasSuffix(alias, ".gguf") {
		return sample.Clean(alias)
	}
	if file == "" {
		return sample.Clean(alias)
	}
	return sample.Clean(fileEnding().ReplaceAllString(path.Base(file), ""))
}

func quantIn(file string) string {
	if m := quantName().FindStringSubmatch(path.Base(file)); m != nil {
		return strings.ToUpper(m[1])
	}
	return ""
}

// Recognise implements engines.Engine. Old builds answer Ollama's /api/tags
// too, so only /props tells.
func (Engine) Recognise(ctx context.Context, c *engines.Client) (bool, error) {
	p, err := engines.Get[props](ctx, c, "/props")
	if status, ok := errors.AsType[*engines.StatusError](err); ok {
		return loading(err) || (status.Code == http.StatusUnauthorized && status.Message == "Invalid API Key"), nil
	}
	return p.Defaults != nil, err
}

func loading(err error) bool {
	status, ok := errors.AsType[*engines.StatusError](err)
	return ok && status.Code == http.StatusServiceUnavailable && strings.HasPrefix(status.Message, "Loading model")
}
