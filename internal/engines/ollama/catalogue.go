package ollama

import (
	"bytes"
	"path"
	"strings"

	"llmtop/internal/text"
)

// Catalogue implements engines.Cataloguer. A runner is told only its blob, and
// Ollama does not list a model that is still loading.
func (Engine) Catalogue(weights string) (dirs []string, pattern string) {
	blobs := path.Dir(weights)
	if path.Base(blobs) != "blobs" {
		return nil, ""
	}
	store := path.Dir(blobs)
	return []string{path.Join(store, "manifests-v2"), path.Join(store, "manifests")}, "*/*/*/*"
}

// ShortName implements engines.Cataloguer, with as much of the blob's digest as Ollama's own commands show.
func (Engine) ShortName(weights string) string {
	const length = len("sha256-") + 12
	blob := path.Base(weights)
	return text.Clean(blob[:min(len(blob), length)])
}

// NameIn implements engines.Cataloguer. A manifest lies at HOST/NAMESPACE/MODEL/TAG.
func (Engine) NameIn(manifest string, content []byte, weights string) string {
	if !bytes.Contains(content, []byte(`"`+strings.Replace(path.Base(weights), "-", ":", 1)+`"`)) {
		return ""
	}
	name := path.Dir(manifest) + ":" + path.Base(manifest)
	host, short, _ := strings.Cut(name, "/")
	if host == "registry.ollama.ai" || host == "ollama.com" {
		name = strings.TrimPrefix(short, "library/")
	}
	return text.Clean(name)
}
