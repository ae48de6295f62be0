package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/bench/summary"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Recorder holds a run while it is made, and saves it as it grows. Nothing else changes the run.
type Recorder struct {
	// Progress tells the user how far the run is.
	Progress *Tracker

	plan   Plan
	run    record.Run
	writer *store.Writer
	// unsaved is the error of the last save.
	unsaved error
	// causes has the error behind each set-up's Error.
	causes map[record.Subject]error
	// round is the number of the round under way; 0 in a run that has none.
	round int
	// extending is set while steps are sent again, so that their new requests join the earlier ones.
	extending bool
}

// Begin opens a run of a valid plan, under the name of a preset.
func Begin(plan Plan, preset string, runs store.Store, report func(Progress)) *Recorder {
	started := Now()
	r := &Recorder{plan: plan, writer: runs.Begin(started), Progress: newTracker(report), causes: map[record.Subject]error{}}
	r.run = record.Run{
		Schema: record.Schema, ID: r.writer.ID, Status: record.Running, Started: started, Preset: preset, Labels: plan.Labels,
	}
	r.Save()
	return r
}

// Now is the time as a run holds it.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Save writes the run, and shows it. A full disk stops nothing: the next save may work.
func (r *Recorder) Save() {
	r.unsaved = r.writer.Save(r.run)
	r.Progress.show(r.run.Outline())
}

// Limit adds a limitation, once.
func (r *Recorder) Limit(code sample.NoteCode, format string, args ...any) {
	limitation := note(code, format, args...)
	if !slices.Contains(r.run.Limitations, limitation) {
		r.run.Limitations = append(r.run.Limitations, limitation)
	}
}

// Setup returns the run's set-up for a subject. If the run has none yet, it adds the given one.
// The pointer is valid until another is added.
func (r *Recorder) Setup(initial record.Setup) *record.Setup {
	if r.run.Setup(initial.Subject) == nil {
		r.run.Setups = append(r.run.Setups, initial)
	}
	return r.run.Setup(initial.Subject)
}

// Subjects lists those that have a set-up in this variant.
func (r *Recorder) Subjects(variant string) []record.Subject {
	var subjects []record.Subject
	for _, setup := range r.run.Setups {
		if setup.Variant == variant {
			subjects = append(subjects, setup.Subject)
		}
	}
	return subjects
}

// Fail says why a subject could not be measured, or not to the end.
func (r *Recorder) Fail(who record.Subject, cause error) {
	r.causes[who] = cause
	r.Setup(record.Setup{Subject: who}).Error = Text(cause.Error())
}

// Keep adds a step and saves the run. In a flag sweep, it joins what earlier rounds measured of the same load.
func (r *Recorder) Keep(step record.Step) {
	r.run.Steps = r.with(step)
	r.Save()
}

// with is the run's steps and one more.
func (r *Recorder) with(step record.Step) []record.Step {
	steps := slices.Clone(r.run.Steps)
	if r.extending {
		steps = summary.Extend(steps, step)
		for i := range steps {
			if steps[i].Subject == step.Subject {
				steps[i].Notes = recount(steps[i])
			}
		}
		return steps
	}
	if r.round == 0 {
		return append(steps, step)
	}
	return summary.Merge(steps, step, r.round)
}

// saveWith writes the run as if a step under way had ended. A full disk is reported when the step does end.
func (r *Recorder) saveWith(part record.Step) {
	run := r.run
	run.Steps = r.with(part)
	_ = r.writer.Save(run)
}

// addEvent adds what happened to a server. An event that comes again, with a better cause, replaces itself.
func (r *Recorder) addEvent(event monitor.Event) {
	r.run.Events, _ = monitor.Update(r.run.Events, []monitor.Event{event})
}

// keepDataset says where the prompts came from. It reports false if an earlier subject got other ones.
func (r *Recorder) keepDataset(d record.Dataset) bool {
	r.run.Dataset = cmp.Or(r.run.Dataset, &d)
	return r.run.Dataset.Hash == d.Hash
}

// Replace sets all that was measured, for a tool whose later results rename its earlier ones.
func (r *Recorder) Replace(setups []record.Setup, steps []record.Step) {
	r.run.Setups, r.run.Steps = setups, steps
	r.Save()
}

// Finish closes the run. Its error says that the run is not saved.
func (r *Recorder) Finish(ctx context.Context) (record.Run, error) {
	r.Progress.stop()
	defer r.writer.Close()
	r.end(ctx)
	r.rank()
	r.run.Steps = summary.WithRoughIntervals(r.run.Steps)
	r.noteOtherLoad()
	r.run.Objectives = judge(r.run, r.plan.SLO)
	r.Save()
	r.Progress.Say(string(r.run.Status))
	return r.run, r.unsaved
}

// end gives the run its last status.
func (r *Recorder) end(ctx context.Context) {
	r.run.Ended = new(Now())
	failure := r.failure()
	switch {
	case ctx.Err() != nil:
		r.run.Status = record.Cancelled
		for i, setup := range r.run.Setups {
			r.run.Setups[i].Verdict = summary.OfCancelled(setup.Verdict)
		}
	case failure != nil:
		r.run.Status, r.run.Error = record.Failed, Text(failure.Error())
	default:
		r.run.Status = record.Done
	}
}

// rank ranks the run's settings if it has any, and else the models of the models preset.
func (r *Recorder) rank() {
	varied := slices.ContainsFunc(r.run.Setups, func(setup record.Setup) bool { return setup.Variant != "" })
	switch {
	case varied:
		r.run.Ranking = summary.RankVariants(r.run)
		r.run.Winner = summary.StandingOf(r.run.Ranking).Winner()
		r.run.Verdict = summary.Conclusion(r.run)
	case r.run.Preset == modelsPreset:
		r.run.Ranking = summary.RankModels(r.run)
	}
}

// noteOtherLoad warns of a machine that others kept a quarter busy, or more.
func (r *Recorder) noteOtherLoad() {
	others := summary.OtherLoad(r.run)
	i := slices.IndexFunc(r.run.Setups, func(setup record.Setup) bool { return setup.Hardware != nil })
	if others == nil || i < 0 {
		return
	}
	cores := r.run.Setups[i].Hardware.Cores
	if *others >= 25*float64(cores) {
		r.Limit(record.NoteBusyMachine, "other programs kept %.1f of the machine's %d cores busy, which can lower and scatter the figures", *others/100, cores)
	}
}

func (r *Recorder) failure() error {
	for _, setup := range r.run.Setups {
		// The requests' own errors say more than errAllFailed does.
		cause := r.causes[setup.Subject]
		if cause != nil && !errors.Is(cause, errAllFailed) {
			return fmt.Errorf("%s: %w", cmp.Or(setup.Variant, setup.Model, setup.Engine), cause)
		}
	}
	var requests, failed int64
	var first string
	measured := false
	for _, step := range r.run.Steps {
		requests += step.Summary.Requests
		failed += step.Summary.Failed
		measured = measured || step.Skipped == nil
		messages := summary.Values(step.Requests, func(r record.Request) *string { return r.Error })
		if first == "" && len(messages) > 0 {
			first = messages[0]
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d requests failed, the first with: %s", failed, requests, first)
	}
	if len(r.run.Steps) > 0 && !measured {
		return errors.New("every step was skipped, so nothing was measured: ask for less, or give the server a larger context")
	}
	return nil
}

// Text cleans a string from a server or a program for the run; nil if it is empty.
func Text(s string) *string {
	clean := text.Clean(s)
	if clean == "" {
		return nil
	}
	return &clean
}

func note(code sample.NoteCode, format string, args ...any) sample.Note {
	return sample.Note{Code: code, Message: fmt.Sprintf(format, args...)}
}
