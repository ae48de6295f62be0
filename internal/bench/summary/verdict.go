package summary

import (
	"cmp"
	"fmt"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// Gain is how much more throughput counts as more, and not as noise.
const Gain = 1.1

func measured(steps []record.Step) []record.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s record.Step) bool {
		return s.PromptTokens == nil || s.Summary.ThroughputTokS == nil || s.Summary.DecodeTokS.Mean == nil
	})
}

// CutShort begins each verdict of a cancelled run.
const CutShort = "The sweep was cut short."

// OfCancelled is a verdict as a cancelled run states it. A nil one stays nil.
func OfCancelled(verdict *sample.Note) *sample.Note {
	if verdict == nil {
		return nil
	}
	return &sample.Note{Code: verdict.Code, Message: CutShort + " " + verdict.Message}
}

// singleSample reports whether each of a step's users had one reply at most, so that it cannot show how its figures vary.
func singleSample(step record.Step) bool {
	return step.Summary.Requests-step.Summary.Failed <= max(1, step.Concurrency)
}

// withDoubt adds to a verdict that some of the steps it rests on are single samples.
func withDoubt(verdict *sample.Note, steps ...record.Step) *sample.Note {
	single := slices.DeleteFunc(slices.Clone(steps), func(s record.Step) bool { return !singleSample(s) })
	if len(single) == 0 {
		return verdict
	}
	extent, each, remedy := "", "", "--repeat 3"
	if len(single) < len(steps) {
		extent = "partly "
	}
	switch {
	case slices.ContainsFunc(single, func(s record.Step) bool { return s.Concurrency > 1 }):
		each = " a user"
	case len(single) > 1:
		each = " a step"
	}
	if single[0].Name == record.LoadStep {
		remedy = "a longer load"
	}
	verdict.Message += fmt.Sprintf(" This rests %son one request%s, and may be far off: %s would show how far.", extent, each, remedy)
	return verdict
}

// Scaling is the verdict on one subject's steps over concurrency, at their
// first prompt length. It is nil if they have no speeds.
func Scaling(steps []record.Step, slots *int64) *sample.Note {
	steps = measured(steps)
	if len(steps) == 0 {
		return nil
	}
	length := *steps[0].PromptTokens
	steps = slices.DeleteFunc(steps, func(s record.Step) bool { return *s.PromptTokens != length })
	slices.SortFunc(steps, func(a, b record.Step) int { return cmp.Compare(a.Concurrency, b.Concurrency) })
	return withDoubt(scaling(steps, slots), steps...)
}

// scaling takes steps of one size, with the fewest users first.
func scaling(steps []record.Step, slots *int64) *sample.Note {
	first := steps[0]
	message := fmt.Sprintf("One user gets %s tok/s", format.Number(*first.Summary.DecodeTokS.Mean))
	if first.Concurrency > 1 {
		message = fmt.Sprintf("Each of %d users gets %s tok/s", first.Concurrency, format.Number(*first.Summary.DecodeTokS.Mean))
	}
	if len(steps) == 1 {
		return &sample.Note{Code: record.NoteOneLevel, Message: message + "."}
	}
	peak := slices.MaxFunc(steps, func(a, b record.Step) int { return cmp.Compare(*a.Summary.ThroughputTokS, *b.Summary.ThroughputTokS) })
	// Throughput counts the time of prompts and a stream's speed does not, so one user gets both figures.
	message += fmt.Sprintf(" once a reply has begun. With prompt time included that is %s tok/s in all", format.Number(*first.Summary.ThroughputTokS))
	if peak.Concurrency == first.Concurrency {
		return &sample.Note{Code: record.NoteLevelsOff, Message: message + ". Peak throughput is the same: more users added nothing."}
	}
	message += fmt.Sprintf(". Peak throughput, counted that way, is %s tok/s, with %s", format.Number(*peak.Summary.ThroughputTokS), format.Plural(peak.Concurrency, "user"))
	knee := slices.IndexFunc(steps, func(s record.Step) bool { return *s.Summary.ThroughputTokS*Gain >= *peak.Summary.ThroughputTokS })
	if slots != nil && steps[knee].Concurrency >= *slots {
		message += fmt.Sprintf(". Past %s the slots are full, and more only wait", format.Plural(*slots, "user"))
		if steps[knee].Concurrency > *slots {
			message += ", so that gain is noise, or a queue that fills the gaps between requests"
		}
		return &sample.Note{Code: record.NoteLevelsOff, Message: message + "."}
	}
	if knee == len(steps)-1 {
		return &sample.Note{Code: record.NoteStillRising, Message: message + ", the most tried: more may still help."}
	}
	return &sample.Note{Code: record.NoteLevelsOff, Message: fmt.Sprintf("%s. Past %s, throughput gains under %.0f%%.", message, format.Plural(steps[knee].Concurrency, "user"), 100*(Gain-1))}
}

// Depth is the verdict on one subject's steps over growing prompts.
func Depth(steps []record.Step) *sample.Note {
	steps = measured(steps)
	if len(steps) < 2 {
		return nil
	}
	first, last := steps[0], steps[len(steps)-1]
	message := fmt.Sprintf("From a prompt of %d tokens to one of %d, generation goes from %s to %s tok/s",
		*first.PromptTokens, *last.PromptTokens, format.Number(*first.Summary.DecodeTokS.Mean), format.Number(*last.Summary.DecodeTokS.Mean))
	firstWait, lastWait := first.Summary.TTFTMs.P50, last.Summary.TTFTMs.P50
	if firstWait != nil && lastWait != nil {
		message += fmt.Sprintf(", and the wait for the first token from %.2f to %.2f s", *firstWait/1000, *lastWait/1000)
	}
	return withDoubt(&sample.Note{Code: record.NoteDepth, Message: message + "."}, first, last)
}

// Agent is the verdict on one subject's turns of growing conversations.
func Agent(steps []record.Step) *sample.Note {
	turns := slices.DeleteFunc(slices.Clone(steps), func(s record.Step) bool { return s.Turn == 0 || s.Summary.TTFTMs.P50 == nil })
	if len(turns) == 0 {
		return nil
	}
	first, last := turns[0], turns[len(turns)-1]
	message := fmt.Sprintf("The first token takes %s at turn %d", format.Latency(*first.Summary.TTFTMs.P50), first.Turn)
	if last.Turn != first.Turn {
		message += fmt.Sprintf(" and %s at turn %d", format.Latency(*last.Summary.TTFTMs.P50), last.Turn)
	}
	cold := steps[0]
	if cold.Name == Cold && cold.Summary.TTFTMs.P50 != nil {
		message += fmt.Sprintf(", against %s with nothing cached", format.Latency(*cold.Summary.TTFTMs.P50))
	}
	code, share := record.NoteAgent, CachedShare(turns)
	switch {
	case share == nil:
		message += ". The server does not say how much came from its cache."
	case *share < poorlyCached:
		code = record.NoteCacheMissed
		message += fmt.Sprintf(". Only %s of the prompts came from the cache, so most of each conversation was computed again.", format.Fraction(*share))
	default:
		message += fmt.Sprintf(". %s of the prompts came from the cache.", format.Fraction(*share))
	}
	return withDoubt(&sample.Note{Code: code, Message: message}, turns...)
}

// poorlyCached is well under the share of an agent's prompts that repeats an earlier one.
const poorlyCached = 0.3

// CachedShare is the fraction of the turns' prompt tokens that came from the cache; nil if unknown.
func CachedShare(steps []record.Step) *float64 {
	var cached, all int64
	for _, step := range steps {
		if step.Turn > 0 && step.Summary.CachedShare != nil {
			cached += *step.Summary.CachedTokens
			all += *step.Summary.PromptTokens
		}
	}
	if all == 0 {
		return nil
	}
	return new(min(1, float64(cached)/float64(all)))
}

// Load is the verdict on a load test's step. It is nil if no request succeeded.
func Load(step record.Step) *sample.Note {
	good := Succeeded(step.Requests)
	if len(good) == 0 || step.WallMs == nil {
		return nil
	}
	message := fmt.Sprintf("The server finished %.2f requests a second", 1000*float64(len(good)) / *step.WallMs)
	if step.Rate == 0 {
		message += fmt.Sprintf(", for %s.", format.Plural(step.Concurrency, "user"))
		return withDoubt(&sample.Note{Code: record.NoteLoad, Message: message}, step)
	}
	message += fmt.Sprintf(", of %g asked for.", step.Rate)
	early, late := earlyAndLateWaitMs(good)
	// In a queue that grows steadily, the last quarter waits seven times as long as the first.
	fellBehind := late > 3*early+500
	if fellBehind {
		message += fmt.Sprintf(" It fell behind: the wait for a first token grew from %.2f to %.2f s.", early/1000, late/1000)
		return &sample.Note{Code: record.NoteOverloaded, Message: message}
	}
	return withDoubt(&sample.Note{Code: record.NoteLoad, Message: message}, step)
}

// earlyAndLateWaitMs are the mean times to a first token in the first and the last quarter of the
// requests; zero if those are too few. Each round begins with an empty queue, so only the last counts.
func earlyAndLateWaitMs(requests []record.Request) (early, late float64) {
	lastRound := requests[len(requests)-1].Round
	requests = slices.DeleteFunc(slices.Clone(requests), func(r record.Request) bool { return r.Round != lastRound })
	waits := Values(requests, func(r record.Request) *float64 { return r.TTFTMs })
	quarter := len(waits) / 4
	if quarter == 0 {
		return 0, 0
	}
	return *Stats(waits[:quarter]).Mean, *Stats(waits[len(waits)-quarter:]).Mean
}

// Restate words a subject's verdict anew from its steps, so that an older run reads as a new one does.
// It is nil where the steps do not give it.
func Restate(verdict sample.Note, steps []record.Step, slots *int64) *sample.Note {
	if len(steps) == 0 {
		return nil
	}
	switch verdict.Code {
	case record.NoteOneLevel, record.NoteLevelsOff, record.NoteStillRising:
		return Scaling(steps, slots)
	case record.NoteDepth:
		return Depth(steps)
	case record.NoteAgent, record.NoteCacheMissed:
		return Agent(steps)
	case record.NoteLoad, record.NoteOverloaded:
		return Load(steps[0])
	}
	return nil
}
