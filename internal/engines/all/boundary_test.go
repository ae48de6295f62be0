package all

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// engineWord matches the name of an engine or of one of its variables.
var engineWord = regexp.MustCompile(`(?i)ollama|llama[-._ ]?(server|swap|cpp|file|arg)|engines/llama|vllm|sglang|ggml_|lm ?studio`)

// mayNameEngines are the folders and files whose subject is an engine.
var mayNameEngines = []string{
	"internal/engines",
	"internal/bench/external", // runs llama.cpp's own benchmark programs
	"internal/text/flags.go",  // the one list of all that is safe to show
	"internal/history/demo",   // an invented recording
}

// Comments may name engines, and so may the help texts in cmd.
func TestNoEngineIsNamedOutsideEngines(t *testing.T) {
	tree := os.DirFS("../../..")
	checked := 0
	check := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(mayNameEngines, path):
			return fs.SkipDir
		case slices.Contains(mayNameEngines, path), !strings.HasSuffix(path, ".go"), strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(tree, path)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		checked++
		for _, word := range wordsOf(file) {
			isHelp := strings.HasPrefix(path, "cmd/") && strings.Contains(word, " ")
			if engineWord.MatchString(word) && !isHelp {
				t.Errorf("%s names an engine: %.100s", path, word)
			}
		}
		return nil
	}
	for _, root := range []string{"cmd", "internal"} {
		if err := fs.WalkDir(tree, root, check); err != nil {
			t.Fatal(err)
		}
	}
	if checked < 100 {
		t.Errorf("only %d files were checked", checked)
	}
}

// wordsOf lists a file's names and literals, which include its imports.
func wordsOf(file *ast.File) (words []string) {
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.Ident:
			words = append(words, node.Name)
		case *ast.BasicLit:
			words = append(words, node.Value)
		}
	}
	return words
}
