package misses_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"llmtop/internal/monitor/misses"
)

// play sends turns a minute apart, at 100 tokens a second, and returns the misses that are reported.
func play(server misses.Server, turns []misses.Turn) (found []*misses.Miss) {
	var finder misses.Finder
	for i, turn := range turns {
		turn.Began, turn.Generated, turn.PromptTokS = time.Duration(i)*time.Minute, 100, 100
		turn.Ended = turn.Began + time.Second
		if miss := finder.Add(turn, server); miss != nil {
			found = append(found, miss)
		}
	}
	return found
}

// growing is a conversation of 8,000 tokens that gains 300 a turn.
func growing(n int, change func(i int, turn *misses.Turn)) (turns []misses.Turn) {
	for i := range n {
		turn := misses.Turn{Prompt: 8000 + 300*int64(i), Context: 32768}
		change(i, &turn)
		turns = append(turns, turn)
	}
	return turns
}

func cached(tokens int64) func(int, *misses.Turn) {
	return func(_ int, turn *misses.Turn) { turn.Cached = tokens }
}

// between puts a short request after each turn.
func between(turns []misses.Turn) (all []misses.Turn) {
	for _, turn := range turns {
		all = append(all, turn, misses.Turn{Prompt: 200})
	}
	return all
}

func TestCauses(t *testing.T) {
	for name, c := range map[string]struct {
		server  misses.Server
		turns   []misses.Turn
		cause   misses.Cause
		certain bool
		// at and upTo are the change's place, and lost the tokens of the second and third turn.
		at, lost int64
		upTo     bool
	}{
		"a time in the system prompt": {turns: growing(3, cached(40)), cause: misses.PrefixChanged, at: 40, lost: 7960 + 8260},
		"a change that moves along": {
			turns: growing(3, func(i int, turn *misses.Turn) { turn.Cached = 3000 * int64(i) }),
			cause: misses.PrefixChanged, certain: true, at: 6000, lost: 5000 + 2300,
		},
		"each turn in an empty slot": {
			turns: growing(3, func(i int, turn *misses.Turn) { turn.Slot = int64(i) }),
			cause: misses.PrefixChanged, at: 860, upTo: true, lost: 8000 + 8300,
		},
		"another conversation, and no prompt cache": {turns: between(growing(3, cached(1))), cause: misses.SlotTaken, lost: 7999 + 8299},
		"another conversation, and too small a cache": {
			server: misses.Server{SavedTokens: 4000}, turns: between(growing(3, cached(1))), cause: misses.SlotTaken, lost: 7999 + 8299,
		},
		"another conversation, whose victim the cache would have restored": {
			server: misses.Server{SavedTokens: 60_000}, turns: between(growing(3, cached(1))),
			cause: misses.PrefixChanged, at: 8300 / 4, upTo: true, lost: 7999 + 8299,
		},
		"a load for each turn": {turns: growing(3, func(i int, turn *misses.Turn) { turn.Load = int64(i) }), cause: misses.Reloaded, lost: 8000 + 8300},
		"a model that cannot resume": {
			turns: growing(3, func(_ int, turn *misses.Turn) { turn.Matched, turn.NoResume = 7500, true }),
			cause: misses.CannotResume, certain: true, lost: 2 * 7500,
		},
		"a prompt that is cut": {
			turns: growing(3, func(_ int, turn *misses.Turn) { turn.CutFrom, turn.Prompt, turn.Cached = turn.Prompt, 4096, 4 }),
			cause: misses.ContextCut, lost: 2 * 4092,
		},
		"old messages that are dropped": {
			server: misses.Server{DropsMessages: true},
			turns:  []misses.Turn{{Prompt: 4000, Context: 4096}, {Prompt: 3700, Cached: 200, Context: 4096}, {Prompt: 3900, Cached: 200, Context: 4096}},
			cause:  misses.ContextCut, lost: 2 * 3500,
		},
	} {
		found := play(c.server, c.turns)
		if len(found) != 1 {
			t.Errorf("%s: %d reports", name, len(found))
			continue
		}
		got := found[0]
		placed := got.At == c.at && got.UpTo == c.upTo
		counted := got.Untold.Turns == 2 && got.Untold.Tokens == c.lost && int64(got.Untold.Seconds) == c.lost/100
		if got.Cause != c.cause || got.Certain != c.certain || !placed || !counted {
			t.Errorf("%s: %+v", name, *got)
		}
	}
}

func TestWhatIsNoMiss(t *testing.T) {
	for name, turns := range map[string][]misses.Turn{
		"a growing conversation":       growing(20, func(i int, turn *misses.Turn) { turn.Cached = min(int64(i), 1) * (turn.Prompt - 200) }),
		"a change near the end":        growing(20, func(_ int, turn *misses.Turn) { turn.Cached = turn.Prompt - 300 - 1023 }),
		"a single miss":                growing(2, cached(40)),
		"misses with hits between":     growing(20, func(i int, turn *misses.Turn) { turn.Cached = int64(i%2) * (turn.Prompt - 300) }),
		"ever shorter prompts":         growing(20, func(i int, turn *misses.Turn) { turn.Prompt, turn.Cached = 9000-200*int64(i), 500 }),
		"unrelated prompts of a size":  growing(20, func(_ int, turn *misses.Turn) { turn.Prompt, turn.Cached = 4000, 4 }),
		"prompts that double":          growing(5, func(i int, turn *misses.Turn) { turn.Prompt, turn.Cached = 1024<<i, 4 }),
		"three with nothing in common": growing(3, cached(1)),
		"other callers":                growing(20, func(i int, turn *misses.Turn) { turn.Caller, turn.Cached = string(rune('a'+i)), 40 }),
	} {
		if found := play(misses.Server{}, turns); len(found) > 0 {
			t.Errorf("%s: %+v", name, *found[0])
		}
	}
}

func TestEachLaterMissIsToldOnce(t *testing.T) {
	var sum misses.Loss
	for _, miss := range play(misses.Server{}, growing(11, cached(40))) {
		sum = sum.Plus(miss.Untold)
	}
	if want := int64(10*(8000-40) + 300*45); sum.Turns != 10 || sum.Tokens != want {
		t.Errorf("%+v, want 10 turns and %d tokens", sum, want)
	}
}

func TestDocumentsOfAnyLengthAreSeldomTakenForAConversation(t *testing.T) {
	const documents = 5000
	for _, systemPrompt := range []int64{4, 300} {
		random := rand.New(rand.NewPCG(1, 2))
		turns := growing(documents, func(_ int, turn *misses.Turn) { turn.Prompt, turn.Cached = 1500+random.Int64N(6000), systemPrompt })
		found := play(misses.Server{SavedTokens: 60_000}, turns)
		t.Logf("with %d tokens shared, %d of %d", systemPrompt, len(found), documents)
		if len(found) > documents/200 {
			t.Errorf("with %d tokens shared, %d of %d documents are taken for misses", systemPrompt, len(found), documents)
		}
	}
}

func TestPeekChangesNothing(t *testing.T) {
	var finder misses.Finder
	turns := growing(3, cached(40))
	finder.Add(turns[0], misses.Server{})
	for range 3 {
		if miss := finder.Peek(turns[1], misses.Server{}); miss != nil {
			t.Fatalf("the first miss is reported: %+v", *miss)
		}
	}
	finder.Add(turns[1], misses.Server{})
	if finder.Peek(turns[2], misses.Server{}) == nil || finder.Add(turns[2], misses.Server{}).Untold.Turns != 2 {
		t.Error("the second miss is not shown while it runs, or not counted once")
	}
}
