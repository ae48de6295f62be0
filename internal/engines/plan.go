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
	// ServerEnv reads the environment of the server that runs at a URL, where that can be done.
	ServerEnv func(url string) (env []string, known bool)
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
	// Assumed is a sentence on the settings that the request did not give, if they can differ.
	Assumed string
	// CapsContext is set where the server never takes more context than the model was trained for.
	CapsContext bool
	// Command starts the server with the request's flags, after a change to them.
	Command func(sample.Change) string
}

// FlagError is a fault in the flags of a PlanRequest.
type FlagError string

func (e FlagError) Error() string { return string(e) }

var plainWord = text.Pattern(`^[\w@%+=:,./-]+$`)

// ShellLine is a command of words that the user has just typed, to be pasted into a shell.
// A key is not repeated: a variable named after its flag stands for it, such as "$API_KEY".
func ShellLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		name, _, joined := strings.Cut(arg, "=")
		switch {
		case i > 0 && text.IsSecretFlag(args[i-1]):
			words[i] = variableFor(args[i-1])
		case joined && text.IsSecretFlag(name):
			words[i] = name + "=" + variableFor(name)
		case plainWord().MatchString(arg):
			words[i] = arg
		default:
			words[i] = "'" + strings.ReplaceAll(text.Clean(arg), "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func variableFor(flag string) string {
	name := strings.NewReplacer("-", "_", ".", "_").Replace(strings.TrimLeft(flag, "-"))
	return `"$` + strings.ToUpper(name) + `"`
}
