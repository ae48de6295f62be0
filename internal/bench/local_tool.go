package bench

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
)

// Tool runs llama-bench, given by name or path, on the plan's models, which are
// files. Where it is missing, llama.cpp's command-line program stands in.
func (l Local) Tool(ctx context.Context, tool string, extra []string) (record.Run, error) {
	dir, name := filepath.Split(tool)
	choices := []string{"llama-bench", "llama-completion", "llama-cli"}
	switch {
	case !slices.Contains(choices, name):
		return record.Run{}, usage("--tool takes llama-bench, or its path: for another program, use --command")
	case len(l.Plan.Models) == 0:
		return record.Run{}, usage("--tool needs --model FILE")
	case len(l.Axes) > 0:
		return record.Run{}, usage("llama-bench varies its own flags: in place of --vary, end the command with, say, -- -t 1,2")
	}
	for _, model := range l.Plan.Models {
		if _, err := os.Stat(model); err != nil {
			return record.Run{}, usage("--model must be a GGUF file: %v", err)
		}
	}
	for _, choice := range choices[slices.Index(choices, name):] {
		if path, err := exec.LookPath(dir + choice); err == nil && choice == "llama-bench" {
			return l.llamaBench(ctx, path, extra)
		} else if err == nil {
			return l.llamaCLI(ctx, path, extra)
		}
	}
	return record.Run{}, errors.New("found neither llama-bench nor llama-cli: install llama.cpp, or give --tool the path")
}

func modelName(file string) string {
	return sample.Clean(strings.TrimSuffix(filepath.Base(file), ".gguf"))
}
