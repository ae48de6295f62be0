package monitor

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"llmtop/internal/engines/wording"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor/callers"
	"llmtop/internal/monitor/misses"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// FigureRecomputedSeconds is always an estimate: the tokens computed again, at the whole prompt's speed.
const FigureRecomputedSeconds Figure = "recomputed_seconds"

// The codes of the notes on a request that did not fit. A note on a cache miss has the miss's cause as its code.
const (
	NoteTruncated sample.NoteCode = "truncated"
	NoteRefused   sample.NoteCode = "refused"
)

// mostHistories bounds the models whose conversations are remembered.
const mostHistories = 64

// promptHistory is a model's conversations. It outlives the model, since a reload is one cause of a miss.
type promptHistory struct {
	finder misses.Finder
	// loads grows whenever the model has a new runner, or its runner has emptied its memory.
	loads       int64
	runner      *requests.Runner
	cacheClears int64
}

// judgePrompt adds a request's notes, and raises the events of one that has ended.
func (s *server) judgePrompt(r callers.Request, out *Request) {
	s.judgeFit(r.Record, out)
	if r.Runner.Model == "" || r.Slot < 0 || r.Refused {
		return
	}
	h := s.historyOf(r.Runner)
	turn, whole := turnOf(r.Record, out, h.loads)
	// A sweep sends prompts that are made to miss.
	judged := whole && !s.host.totalsOf(s.key, "").sweeping
	var miss *misses.Miss
	switch {
	case judged && r.State.Ended():
		miss = h.finder.Add(turn, s.promptKeeping(r.Runner.Model))
	case judged:
		miss = h.finder.Peek(turn, s.promptKeeping(r.Runner.Model))
	case r.State.Ended():
		h.finder.Occupy(r.Slot, maybe.Value(r.Held))
	}
	if miss == nil {
		return
	}
	out.Notes = append(out.Notes, sample.Note{Code: sample.NoteCode(miss.Cause), Message: missNote(miss)})
	if !r.State.Ended() {
		return
	}
	// The first misses of a run are confirmed only by this one, so their seconds are counted here.
	out.RecomputedSeconds = maybe.NonZero(math.Round(miss.Untold.Seconds*1000) / 1000)
	out.estimate(FigureRecomputedSeconds, out.RecomputedSeconds != nil)
	s.raiseMiss(miss, r.Runner.Model)
}

func (s *server) historyOf(runner *requests.Runner) *promptHistory {
	h := s.histories[runner.Model]
	if h == nil {
		if s.histories == nil || len(s.histories) >= mostHistories {
			s.histories = map[string]*promptHistory{}
		}
		h = &promptHistory{}
		s.histories[runner.Model] = h
	}
	if h.runner != runner || h.cacheClears != s.life.cacheClears {
		h.loads++
		h.runner, h.cacheClears = runner, s.life.cacheClears
	}
	return h
}

// turnOf also reports whether the request is known well enough to be judged.
func turnOf(r *requests.Record, out *Request, load int64) (turn misses.Turn, whole bool) {
	turn = misses.Turn{
		Load: load, Slot: r.Slot, Began: r.Began, Ended: r.Ended,
		Prompt: maybe.Value(r.Prompt), Cached: maybe.Value(r.Cached), Generated: maybe.Value(r.Generated),
		Context: maybe.Value(r.Context), CutFrom: r.CutFrom, Shifted: r.Truncated, NoResume: r.NoResume,
		PromptTokS: maybe.Value(r.PromptSpeed),
	}
	turn.Matched = int64(math.Round(r.Choice.Matched * float64(turn.Prompt)))
	if out.Caller != nil {
		turn.Caller = out.Caller.Name
	}
	// An embedding has no reply, and a request that was given up in its prompt left only a part of it.
	replied := turn.Generated > 0 || !r.State.Ended()
	return turn, replied && r.Prompt != nil && r.Cached != nil && !r.Guessed.Cached
}

// promptKeeping is how much a model's server can cache, by its settings.
func (s *server) promptKeeping(name string) misses.Server {
	keeping := misses.Server{DropsMessages: s.habits().DropsMessages}
	m := s.model(name)
	if m == nil || m.Settings == nil {
		return keeping
	}
	if m.Settings.SharedPool {
		keeping.PoolTokens = maybe.Value(cmp.Or(m.Settings.PoolTokens, m.Context))
	}
	if m.Settings.Layout.PromptCache && !s.predatesPromptCache() {
		const defaultMiB, unboundedMiB = 8192, 1 << 30
		mib := maybe.Or(m.Settings.CacheRAMMiB, defaultMiB)
		if mib < 0 || mib > unboundedMiB {
			mib = unboundedMiB
		}
		keeping.SavedTokens = mib << 20 / m.tokenBytes()
	}
	return keeping
}

// predatesPromptCache holds for a llama-server from before October 2025, when it began to save prompts in RAM.
func (s *server) predatesPromptCache() bool {
	const firstBuild = 6721
	number, _, _ := strings.Cut(strings.TrimPrefix(s.status.Version, "b"), "-")
	build, err := strconv.Atoi(number)
	return err == nil && build > 1 && build < firstBuild // one built outside git calls itself 0 or 1
}

// tokenBytes is the size of one token in a saved prompt.
func (m *model) tokenBytes() int64 {
	const usual = 128 << 10 // that of an 8B model
	if m.shape == nil {
		return usual
	}
	inRAM := m.placer().inRAM
	return cmp.Or(int64(min(max(inRAM.TokenBytes(&inRAM.RAM, true), 0), 1<<40)), usual)
}

func (s *server) habits() wording.Habits { return wording.HabitsOf(s.found.Engine) }
