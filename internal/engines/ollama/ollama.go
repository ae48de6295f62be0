// Package ollama speaks to Ollama.
package ollama

import (
	"context"
	"net"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

const defaultPort = 11434

// Engine is Ollama.
type Engine struct{}

// Name implements engines.Engine.
func (Engine) Name() string { return "ollama" }

// Traits implements the optional part of engines.Engine.
func (Engine) Traits() engines.Traits { return engines.Traits{Compiled: true} }

// Launch implements engines.Engine. From 0.30 the runner is a llama-server,
// which that engine reads.
func (Engine) Launch(args, env []string) (engines.Launch, bool) {
	if len(args) < 2 || !slices.Contains([]string{"ollama", "ollama_llama_server", ".ollama-wrapped"}, path.Base(args[0])) {
		return engines.Launch{}, false
	}
	f := engines.Flags{Args: args[1:], Env: env}
	switch {
	case f.Has("--help", "-h"):
	case args[1] == "serve" || args[1] == "start":
		l := engines.Launch{DefaultPorts: []int{defaultPort}, Settings: settings(f)}
		if value := f.Value("OLLAMA_HOST"); value != "" {
			_, l.Host, l.Port, _ = splitHost(value)
		}
		// The Mac app keeps its server's output here. Only Linux tells where another process's goes.
		home, err := os.UserHomeDir()
		if err == nil && strings.Contains(args[0], "/Ollama.app/") {
			l.LogFile = path.Join(home, ".ollama/logs/server.log")
		}
		return l, true
	case args[1] == "runner" || args[1] == "--model":
		l := engines.Launch{Worker: true, Port: f.Port("--port"), File: f.Value("--model"), Meter: engines.MeterSegments, Settings: settings(f)}
		l.BetterMeter = "update Ollama to 0.30 or later"
		// Today's MLX runner has no flag of its own, but is given a model's name where the others get a file.
		named := l.File != "" && !strings.HasPrefix(l.File, "/") && !strings.Contains(l.File, "sha256-")
		if named || f.Has("--mlx-engine", "--imagegen-engine") {
			l.Meter, l.Model = engines.NoMeter, text.Clean(l.File)
		}
		return l, true
	}
	return engines.Launch{}, false
}

func settings(f engines.Flags) sample.Settings {
	cache := text.Clean(f.Value("--kv-cache-type", "OLLAMA_KV_CACHE_TYPE"))
	return sample.Settings{Parallel: f.Int("--parallel", "OLLAMA_NUM_PARALLEL"), CacheTypeK: cache, CacheTypeV: cache, NoMmap: f.Has("--no-mmap")}
}

// AddressVariable implements engines.Hinter.
func (Engine) AddressVariable() string { return "OLLAMA_HOST" }

// AddressURL implements engines.Hinter.
func (Engine) AddressURL(value string) string {
	scheme, host, port, prefix := splitHost(value)
	ip := net.ParseIP(host)
	if host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(port)) + prefix
}

// splitHost follows Ollama: with no port it is 11434, but 80 or 443 after a scheme.
func splitHost(value string) (scheme, host string, port int, prefix string) {
	value = strings.TrimSpace(strings.Trim(strings.TrimSpace(value), `"'`))
	scheme, host, given := strings.Cut(value, "://")
	switch {
	case !given:
		scheme, host, port = "http", value, defaultPort
	case scheme == "https":
		port = 443
	default:
		port = 80
	}
	host, prefix, _ = strings.Cut(host, "/")
	if prefix != "" {
		prefix = strings.TrimSuffix("/"+prefix, "/")
	}
	if h, p, err := net.SplitHostPort(host); err == nil {
		host = h
		if n, err := strconv.ParseUint(p, 10, 16); err == nil {
			port = int(n)
		}
	}
	return scheme, strings.Trim(host, "[]"), port, prefix
}

// imitators answer Ollama's routes, but give their own name as a model's owner. Ollama gives the model's namespace.
var imitators = []string{"lemonade", "koboldcpp", "docker"}

// Recognise implements engines.Engine. Many imitate /api/tags and /api/version, and only a few /api/ps.
func (Engine) Recognise(ctx context.Context, c *engines.Client) (bool, error) {
	list, err := engines.Get[running](ctx, c, "/api/ps")
	if engines.Code(err) != 0 && !engines.Denied(err) {
		return false, nil
	}
	if err != nil || list.Models == nil {
		return false, err
	}
	imitated, _ := openai.SignedBy(ctx, c, imitators...) // a proxy may pass on only Ollama's own routes
	return !imitated, nil
}
