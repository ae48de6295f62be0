package engines

import (
	"context"
	"encoding/json"
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Planner is an Engine that can tell how it would load a model, without loading it.
type Planner interface {
	// Takes reports whether a user's name for a model is of the kind that this engine runs.
	Takes(model string) bool
	Plan(ctx context.Context, r PlanRequest) (Plan, error)
}

// PlanRequest names a model, and how it is to be run.
type PlanRequest struct {
	Model string
	// Flags are the server's, and Env is the user's environment.
	Flags, Env []string
	// VRAMBytes is all GPUs' memory, by which a server can choose its defaults.
	VRAMBytes int64
}

// Plan is a model, and the settings that it would run under.
type Plan struct {
	Name string
	// File has the model. Where it is empty, Metadata and Tensors describe it.
	File     string
	Metadata map[string]json.RawMessage
	Tensors  []sample.Tensor
	// ProjectorBytes is that of a projector that comes with the model, and that the settings do not name.
	ProjectorBytes int64
	Settings       sample.Settings
	// CapsContext is set where the server never takes more context than the model was trained for.
	CapsContext bool
	// Command starts the server with the request's flags, after a change to them.
	Command func(sample.Change) string
}

// FlagError is a fault in the flags of a PlanRequest.
type FlagError string

func (e FlagError) Error() string { return string(e) }

var plainWord = text.Pattern(`^[\w@%+=:,./-]+$`)

// ShellLine is a command that can be pasted into a shell, once its secrets are put back.
func ShellLine(args []string) string {
	words := text.ScrubArgs(args)
	for i, word := range words {
		if strings.Contains(word, "~/") && !strings.Contains(word, "***") {
			word = text.Clean(args[i]) // a shell would not expand ~ inside quotes
		}
		if !plainWord().MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words[i] = word
	}
	return strings.Join(words, " ")
}
