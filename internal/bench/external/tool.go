package external

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/text"
)

// unified is llama.cpp's one binary, whose subcommands are the programs of older builds.
const unified = "llama"

// tools are llama.cpp's programs that can measure, the best first.
var tools = []string{"bench", "completion", "cli"}

// tool is one of them, and how to run it.
type tool struct {
	kind string
	args commandLine
}

func (t tool) name() string { return "llama-" + t.kind }

// Tool runs llama-bench, given by name or path or as `llama bench`, on the plan's
// models, which are files. Where it is missing, llama.cpp's command-line program stands in.
func (l Local) Tool(ctx context.Context, named string, extra []string) (record.Run, error) {
	choices := toolChoices(named)
	switch {
	case len(choices) == 0:
		return record.Run{}, bench.Usage("--tool takes llama-bench or 'llama bench', by name or path: for another program, use --command")
	case len(l.Plan.Models) == 0:
		return record.Run{}, bench.Usage("--tool needs --model FILE")
	case len(l.Axes) > 0:
		return record.Run{}, bench.Usage("llama-bench varies its own flags: in place of --vary, end the command with, say, -- -t 1,2")
	}
	for _, model := range l.Plan.Models {
		if _, err := os.Stat(model); err != nil {
			return record.Run{}, bench.Usage("--model must be a GGUF file: %v", err)
		}
	}
	for _, choice := range choices {
		path, err := exec.LookPath(choice.args[0])
		if err != nil {
			continue
		}
		choice.args[0] = path
		if choice.kind == "bench" {
			return l.llamaBench(ctx, choice, extra)
		}
		return l.llamaCLI(ctx, choice, extra)
	}
	return record.Run{}, errors.New("found none of llama-bench, llama and llama-cli: install llama.cpp, or give --tool the path")
}

// toolChoices lists what to try for a --tool: the program that it names, and then the others in the same folder.
func toolChoices(named string) []tool {
	dir, name := filepath.Split(strings.TrimSpace(expandHome(named)))
	words := strings.Fields(name)
	if len(words) == 0 || len(words) > 2 {
		return nil
	}
	kind, apart := strings.CutPrefix(words[0], "llama-")
	switch {
	case words[0] == unified && len(words) == 1:
		kind = tools[0]
	case words[0] == unified:
		kind = words[1]
	case !apart || len(words) > 1:
		return nil
	}
	first := slices.Index(tools, kind)
	if first < 0 {
		return nil
	}
	var choices []tool
	for _, kind := range tools[first:] {
		pair := []tool{{kind, commandLine{dir + "llama-" + kind}}, {kind, commandLine{dir + unified, kind}}}
		if !apart {
			slices.Reverse(pair)
		}
		choices = append(choices, pair...)
	}
	return choices
}

func modelName(file string) string {
	return text.Clean(strings.TrimSuffix(filepath.Base(file), ".gguf"))
}
