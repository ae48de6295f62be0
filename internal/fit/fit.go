// Package fit answers `llmtop fit` and `llmtop why`: it gathers what the model
// in monitor/ceiling needs, and writes its answers for people.
package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/gguf"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// A server that lists a model's tensors reads all of its header first.
const planTimeout = 30 * time.Second

// Request asks whether a model fits.
type Request struct {
	// Model is a file, or a name that a server knows.
	Model string
	// Flags are the server's.
	Flags   []string
	Machine ceiling.Machine
	Engines []engines.Engine
}

// Answer is what `llmtop fit --json` prints.
type Answer struct {
	Schema int     `json:"schema"`
	Model  string  `json:"model"`
	Quant  *string `json:"quant"`
	ceiling.Fit
	// Command starts a server that fits: with the given flags if they do, and else with the
	// change that gives up least. It is nil if no change is enough.
	Command *string `json:"command"`
	// Alternatives are commands with other changes that are enough too.
	Alternatives []string `json:"alternatives"`
}

// Ask forecasts a model's memory and speed. It loads nothing.
func Ask(ctx context.Context, r Request) (Answer, error) {
	plan, err := planFor(ctx, r)
	if err != nil {
		return Answer{}, err
	}
	for _, name := range []string{plan.Settings.CacheTypeK, plan.Settings.CacheTypeV} {
		if !ceiling.KnownCacheType(name) {
			return Answer{}, engines.FlagError(fmt.Sprintf("there is no cache type %q: use one of the server's, such as f16, q8_0 or q4_0", name))
		}
	}
	shape, err := shapeOf(plan)
	if err != nil {
		return Answer{}, fmt.Errorf("%s: %w", text.Clean(r.Model), err)
	}
	refusal := ceiling.New(&shape, plan.Settings).Refusal()
	if refusal != "" {
		return Answer{}, engines.FlagError(refusal)
	}
	q := ceiling.Question{Shape: &shape, Settings: plan.Settings, Machine: r.Machine}
	trained := shape.TrainedContext * max(1, maybe.Value(plan.Settings.Parallel))
	if plan.CapsContext && trained > 0 && maybe.Value(plan.Settings.Context) > trained {
		q.Settings.Context = &trained
	}
	answer := Answer{Schema: monitor.Schema, Model: plan.Name, Quant: maybe.NonZero(shape.Quant), Fit: q.Fit(), Alternatives: []string{}}
	if plan.Assumed != "" {
		answer.Notes = append(answer.Notes, sample.Note{Code: sample.NoteAssumed, Message: plan.Assumed})
	}
	for _, change := range changesThatFit(q, answer.Fit) {
		if answer.Command == nil {
			answer.Command = new(plan.Command(change))
		} else {
			answer.Alternatives = append(answer.Alternatives, plan.Command(change))
		}
	}
	return answer, nil
}

func planFor(ctx context.Context, r Request) (engines.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	request := engines.PlanRequest{Model: r.Model, Flags: r.Flags, Env: os.Environ()}
	request.ServerEnv = func(url string) ([]string, bool) { return discover.Environment(ctx, r.Engines, url) }
	for _, g := range r.Machine.GPUs {
		request.VRAMBytes += g.TotalBytes
	}
	for _, engine := range r.Engines {
		planner, ok := engine.(engines.Planner)
		if !ok || !planner.Takes(r.Model) {
			continue
		}
		plan, err := planner.Plan(ctx, request)
		_, flagAtFault := errors.AsType[engines.FlagError](err)
		if err != nil && !flagAtFault {
			err = fmt.Errorf("%s: %w", text.Clean(r.Model), err)
		}
		return plan, err
	}
	return engines.Plan{}, fmt.Errorf("%s: there is no such file", text.Clean(r.Model))
}

func shapeOf(plan engines.Plan) (sample.Shape, error) {
	var shape sample.Shape
	info, err := os.Stat(plan.File)
	switch {
	case plan.File == "":
		shape = gguf.FromList(plan.Metadata, plan.Tensors)
	case err == nil && info.IsDir():
		return shape, folderError(plan.File)
	default:
		shape = gguf.Read(plan.File)
	}
	if shape.Problem != "" {
		return shape, errors.New(shape.Problem)
	}
	shape.Beside, err = gguf.ReadBeside(plan.Settings.Layout.Files, func(path string) []string { return []string{path} })
	if plan.ProjectorBytes > 0 {
		shape.Beside = cmp.Or(shape.Beside, &sample.Beside{})
		shape.Beside.ProjectorBytes += plan.ProjectorBytes
	}
	return shape, err
}

func folderError(folder string) error {
	entries, _ := os.ReadDir(folder) // one that cannot be listed is a folder all the same
	i := slices.IndexFunc(entries, func(e os.DirEntry) bool {
		return strings.HasSuffix(e.Name(), ".gguf") && !strings.HasPrefix(e.Name(), "mmproj")
	})
	if i < 0 {
		return errors.New("it is a folder, with no GGUF file in it: name a GGUF file")
	}
	return fmt.Errorf("it is a folder: name a file in it, such as %s", filepath.Join(folder, entries[i].Name()))
}

// changesThatFit lists the changes that make the model fit. They name the context, which a server would otherwise choose by what is free when it starts.
func changesThatFit(q ceiling.Question, f ceiling.Fit) []sample.Change {
	var changes []sample.Change
	if f.Fits {
		changes = append(changes, f.Capped(sample.Change{Context: f.Context}))
	}
	if f.Fits && !f.Narrow() {
		return changes
	}
	for _, remedy := range q.Remedies() {
		if remedy.RAMBytes == 0 {
			changes = append(changes, remedy.Change)
		}
	}
	return changes
}
