package ollama

import (
	"bytes"
	"path"
	"strings"

	"llmtop/internal/sample"
)

// Catalogue implements engines.Cataloguer. A runner is told only its blob, and
// Ollama does not list a model that is still loading.
func (Engine) Catalogue(weights string) string {
	if blobs := path.Dir(weights); path.Base(blobs) == "blobs" {
		return path.Join(path.Dir(blobs), "manifests")
	}
	return ""
}

// NameIn implements engines.Cataloguer. A manifest lies at HOST/NAMESPACE/MODEL/TAG.
func (Engine) NameIn(manifest string, content []byte, weights string) string {
	if !bytes.Contains(content, []byte(`"`+strings.Replace(path.Base(weights), "-", ":", 1)+`"`)) {
		return ""
	}
	name := path.Dir(manifest) + ":" + path.Base(manifest)
	if short, ok := strings.CutPrefix(name, "registry.ollama.ai/"); ok {
		name = strings.TrimPrefix(short, "library/")
	}
	return sample.Clean(name)
}
