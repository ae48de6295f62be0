// Package llama speaks to llama.cpp's llama-server.
package llama

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/text"
)

// Engine is llama-server.
type Engine struct{}

// Name implements engines.Engine.
func (Engine) Name() string { return "llama-server" }

// Traits lists llama-server's other names. The kernel cuts a process's name at 15 characters.
func (Engine) Traits() engines.Traits {
	return engines.Traits{
		Aliases:  []string{"llama.", "llama:", "llamafile", "com.docker.llam"},
		Renames:  []string{"*llama*", "server"},
		Compiled: true,
	}
}

var (
	fileEnding  = text.Pattern(`(-\d{5}-of-\d{5})?\.gguf$`)
	buildNumber = text.Pattern(`^b\d{4}`)
	quantName   = text.Pattern(`(?i)(?:^|[-_.:])((?:I?Q\d(?:_[A-Z0-9]{1,3}){0,2})|BF16|F16|F32|MXFP4)(?:$|[-.])`)
)

// modelName prefers an alias, which by default is only the file's name or path.
func modelName(alias, file string) string {
	if alias != "" && alias != file && !strings.HasSuffix(alias, ".gguf") {
		return text.Clean(alias)
	}
	if file == "" {
		return text.Clean(alias)
	}
	return text.Clean(fileEnding().ReplaceAllString(path.Base(file), ""))
}

func quantIn(file string) string {
	if m := quantName().FindStringSubmatch(path.Base(file)); m != nil {
		return strings.ToUpper(m[1])
	}
	return ""
}

// Recognise implements engines.Engine. Old builds answer Ollama's /api/tags too, so only /props tells.
func (Engine) Recognise(ctx context.Context, c *engines.Client) (bool, error) {
	p, err := engines.Get[props](ctx, c, "/props")
	if status, ok := errors.AsType[*engines.StatusError](err); ok {
		wantsKey := status.Code == http.StatusUnauthorized && status.Message == "Invalid API Key"
		return loading(err) || wantsKey, nil
	}
	if err != nil || p.Defaults == nil {
		return false, err
	}
	// TabbyAPI and koboldcpp imitate /props, but only as far as the context and the template.
	if p.Build != "" || p.HasSlots != nil || p.Role != "" {
		return true, nil
	}
	return openai.SignedBy(ctx, c, "llamacpp")
}

func loading(err error) bool {
	status, ok := errors.AsType[*engines.StatusError](err)
	return ok && status.Code == http.StatusServiceUnavailable && strings.HasPrefix(status.Message, "Loading model")
}
