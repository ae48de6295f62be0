package engines

import (
	"path"
	"strings"
)

// Traits are what is known of an engine before any of its servers is asked.
type Traits struct {
	// Aliases are prefixes of the other names that its processes, units and images go by.
	Aliases []string
	// Renames are names that its program is often given, but that others have too. One that
	// begins and ends with * stands for any name that holds the rest.
	Renames []string
	// Compiled is set where a server is a program of its own, so that a process of another
	// name which holds its port is a proxy.
	Compiled bool
	// Generic is set for an engine that stands for many programs, and is the name of none.
	Generic bool
}

// TraitsOf is empty for an engine that tells none.
func TraitsOf(engine Engine) Traits {
	if described, ok := engine.(interface{ Traits() Traits }); ok {
		return described.Traits()
	}
	return Traits{}
}

// Named is the engine that the name of a process, a unit or an image suggests, or empty.
func Named(all []Engine, name string) string {
	// The dot lets an alias such as "llama." match llama and llama.service, but not llama-swap.
	name = strings.ToLower(path.Base(name)) + "."
	for _, engine := range all {
		traits := TraitsOf(engine)
		if traits.Generic {
			continue
		}
		for _, prefix := range append([]string{engine.Name()}, traits.Aliases...) {
			if strings.HasPrefix(name, prefix) {
				return engine.Name()
			}
		}
	}
	return ""
}

// MayBeRenamed reports whether a process of this name is likely a server that Launch did not know.
func MayBeRenamed(all []Engine, name string) bool {
	for _, engine := range all {
		for _, pattern := range TraitsOf(engine).Renames {
			if matches, _ := path.Match(pattern, name); matches {
				return true
			}
		}
	}
	return false
}

// BasePath takes the route off the path of a URL that was copied from a client's settings.
func BasePath(urlPath string, port int) string {
	urlPath = strings.TrimRight(urlPath, "/")
	if urlPath == "/api" && port == 11434 { // Ollama's base URL; elsewhere it is a prefix like any other
		return ""
	}
	routes := []string{
		"/v1", "/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/models", "/api/chat", "/api/generate",
	}
	for _, route := range routes {
		if prefix, ok := strings.CutSuffix(urlPath, route); ok {
			return prefix
		}
	}
	return urlPath
}
