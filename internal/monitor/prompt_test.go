package monitor_test

import (
	"slices"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func TestPromptSpeedWhereOnlyTokensAreCounted(t *testing.T) {
	// A prompt of 6000 tokens takes 3 s, and is read every second.
	for name, c := range map[string]struct {
		tokens, want [3]float64
		live         bool
	}{
		"booked at its first token":  {[3]float64{0, 0, 6000}, [3]float64{0, 0, 2000}, true},
		"booked as it goes":          {[3]float64{2000, 4000, 6000}, [3]float64{2000, 2000, 2000}, true},
		"booked when its reply ends": {[3]float64{0, 0, 6000}, [3]float64{}, false},
	} {
		r := newServerRig()
		for round, tokens := range append([]float64{0}, c.tokens[:]...) {
			ended := float64(round / 3)
			a := &sample.Activity{Prompt: &tokens, FirstTokens: &ended, FirstTokenSeconds: new(3 * ended), Finished: &sample.Counter{}}
			if c.live {
				a.Generated, a.Finished = &ended, nil
			}
			got := maybe.Value(r.read(*a).PromptTokS)
			if round > 0 && got != c.want[round-1] {
				t.Errorf("%s, round %d: %g tokens a second, want %g", name, round, got, c.want[round-1])
			}
		}
	}
}

// The lines are those of a real prompt of 20,000 tokens, whose batches took ever longer.
func TestProgressFollowsAPromptThatSlowsDown(t *testing.T) {
	lines := []struct {
		tokens  int64
		share   float64
		seconds int
	}{{4096, 0.20, 8}, {6144, 0.31, 16}, {8192, 0.41, 27}, {10240, 0.51, 50}}
	r := newServerRig()
	began := r.now
	r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{{Kind: sample.LogBegan, Task: 1}}}})
	for i, line := range lines[:len(lines)-1] {
		next := lines[i+1]
		r.now = began + time.Duration(line.seconds)*time.Second
		fact := sample.LogFact{Kind: sample.LogProgress, Task: 1, Tokens: line.tokens, Share: line.share, Ms: 1000 * float64(line.seconds)}
		r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{fact}}})
		for second := line.seconds; second < next.seconds; second++ {
			r.now = began + time.Duration(second)*time.Second
			r.send(sample.Sample{Tick: &sample.Tick{}})
			got := *r.monitor.Tick(time.Time{}).Requests[0].PromptProgress
			want := line.share + (next.share-line.share)*float64(second-line.seconds)/float64(next.seconds-line.seconds)
			if got < want-0.05 || got > want+0.05 {
				t.Errorf("after %d s the progress is %.2f, want %.2f", second, got, want)
			}
		}
	}
}

// The log's first line can come after two batches of 7,000 tokens. The third takes from as long a token to twice and more.
func TestProgressAfterOneLineIsCloseHoweverThePromptSlows(t *testing.T) {
	const done, next = 4096.0 / 7000, 6144.0 / 7000
	for _, seconds := range []int{8, 12, 18} {
		r := newServerRig()
		r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{{Kind: sample.LogBegan, Task: 1}}}})
		r.now += 16 * time.Second
		r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{{Kind: sample.LogProgress, Task: 1, Tokens: 4096, Share: 0.585, Ms: 16000}}}})
		for second := range seconds {
			r.send(sample.Sample{Tick: &sample.Tick{}})
			got := *r.monitor.Tick(time.Time{}).Requests[0].PromptProgress
			want := done + (next-done)*float64(second)/float64(seconds)
			if got < want-0.15 || got > want+0.15 {
				t.Errorf("%d s into a batch of %d s the progress is %.2f, want %.2f", second, seconds, got, want)
			}
			r.now += time.Second
		}
	}
}

// As with autocomplete on a busy machine: each prompt takes far longer than the one that was timed, and each reply is cancelled.
func TestCancelledRepliesAfterSlowPromptsAreNotCountedByTheirTime(t *testing.T) {
	r := newServerRig()
	say := func(facts ...sample.LogFact) monitor.Server {
		r.send(sample.Sample{Log: &sample.Log{Facts: facts}})
		return r.tick()
	}
	say(sample.LogFact{Kind: sample.LogBegan, AgoMs: 50},
		sample.LogFact{Kind: sample.LogPromptTimed, Tokens: 40, Ms: 8},
		sample.LogFact{Kind: sample.LogDecodeTimed, Tokens: 10, Ms: 36},
		sample.LogFact{Kind: sample.LogReleased, Tokens: 49})
	const reply = 15
	task, want := int64(11), int64(10)
	var last monitor.Server
	for i := range int64(12) {
		last = say(sample.LogFact{Kind: sample.LogBegan, Task: task, AgoMs: 900},
			sample.LogFact{Kind: sample.LogCancelled, Task: task, AgoMs: 100},
			sample.LogFact{Kind: sample.LogReleased, Task: task, Tokens: 200 + 10*i, AgoMs: 100})
		task, want = task+reply+2, want+reply
	}
	if got := *last.GeneratedTokens; got < want-reply || got > want+reply {
		t.Errorf("generated_tokens is %d, want %d", got, want)
	}
}

// The ids between a cancelled request and the next are its steps, and the polls of any other monitor.
func TestCancelledReplyIsToldFromAnothersPolls(t *testing.T) {
	for name, c := range map[string]struct{ reply, idleRounds, polls int64 }{
		"ten times as fast as the reply before": {reply: 145},
		"polled while idle":                     {reply: 15, idleRounds: 100, polls: 130},
	} {
		r := newServerRig()
		say := func(facts ...sample.LogFact) monitor.Server {
			r.send(sample.Sample{Log: &sample.Log{Facts: facts}})
			return r.tick()
		}
		whole := func(task int64) monitor.Server {
			return say(sample.LogFact{Kind: sample.LogBegan, Task: task, AgoMs: 950},
				sample.LogFact{Kind: sample.LogPromptTimed, Task: task, Tokens: 200, Ms: 2, AgoMs: 900},
				sample.LogFact{Kind: sample.LogDecodeTimed, Task: task, Tokens: 10, Ms: 31, AgoMs: 900},
				sample.LogFact{Kind: sample.LogReleased, Task: task, Tokens: 209, AgoMs: 900})
		}
		whole(0)
		say(sample.LogFact{Kind: sample.LogBegan, Task: 11, AgoMs: 100},
			sample.LogFact{Kind: sample.LogCancelled, Task: 11, AgoMs: 50},
			sample.LogFact{Kind: sample.LogReleased, Task: 11, Tokens: 199 + c.reply, AgoMs: 50})
		for range c.idleRounds {
			say()
		}
		got, want := *whole(11 + c.reply + 2 + c.polls).GeneratedTokens, 10+c.reply+10
		if got < want-15 || got > want+15 {
			t.Errorf("%s: generated_tokens is %d, want %d", name, got, want)
		}
	}
}

// A cancelled request's last line has the sum of its prompt and its reply. Only some builds log the prompt's length too.
func TestCancelledRequestIsAnEstimateOnlyWithoutItsPromptLength(t *testing.T) {
	for _, logsLength := range []bool{true, false} {
		r := newServerRig()
		facts := []sample.LogFact{{Kind: sample.LogBegan, AgoMs: 900}}
		if logsLength {
			facts = append(facts, sample.LogFact{Kind: sample.LogPrompt, Tokens: 40, AgoMs: 900}, sample.LogFact{Kind: sample.LogCached, AgoMs: 900})
		}
		// It made 15 tokens, of which the last is not in the slot. A whole reply of 10 follows.
		facts = append(facts, sample.LogFact{Kind: sample.LogCancelled, AgoMs: 500}, sample.LogFact{Kind: sample.LogReleased, Tokens: 54, AgoMs: 500},
			sample.LogFact{Kind: sample.LogBegan, Task: 17, AgoMs: 400},
			sample.LogFact{Kind: sample.LogPromptTimed, Task: 17, Tokens: 40, Ms: 8},
			sample.LogFact{Kind: sample.LogDecodeTimed, Task: 17, Tokens: 10, Ms: 300},
			sample.LogFact{Kind: sample.LogReleased, Task: 17, Tokens: 49})
		r.send(sample.Sample{Log: &sample.Log{Facts: facts}})
		r.tick()
		got := r.tick()
		marked := slices.Contains(got.Estimated, monitor.FigureGeneratedTokens)
		if maybe.Value(got.GeneratedTokens) != 25 || marked == logsLength {
			t.Errorf("with the length logged %v: %d tokens, want 25; the estimates are %v", logsLength, maybe.Value(got.GeneratedTokens), got.Estimated)
		}
	}
}

func TestServerWhoseLogIsReadIsNotToldToKeepOne(t *testing.T) {
	r := newServerRig()
	unused := sample.Activity{Slots: []sample.Slot{{}}, Notes: []sample.Note{{Code: sample.NoteNoMetrics}}}
	if notes := r.read(unused).Notes; len(notes) != 1 {
		t.Errorf("with no log, the notes are %v", notes)
	}
	r.send(sample.Sample{Log: &sample.Log{Old: true, Facts: []sample.LogFact{{Kind: sample.LogLoading}, {Kind: sample.LogLoaded}}}})
	if notes := r.read(unused).Notes; len(notes) != 0 {
		t.Errorf("with a log that has had no request yet, the notes are %v", notes)
	}
}

func TestModelThatIsListedBeforeItsLogIsReadGetsItsRunner(t *testing.T) {
	r := newServerRig()
	r.send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Several: true, Models: []sample.Model{{Name: "late", Health: sample.Ready}}}})
	r.tick()
	r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{
		{Kind: sample.LogLoading, Port: 4000}, {Kind: sample.LogLoaded}, {Kind: sample.LogNamed, Name: "late"},
		{Kind: sample.LogBegan}, {Kind: sample.LogDecodeTimed, Tokens: 9, Ms: 90}, {Kind: sample.LogReleased, Tokens: 13},
	}}})
	r.tick()
	if got := r.tick(); got.State != monitor.Idle || got.GeneratedTokens == nil || *got.GeneratedTokens != 9 {
		t.Errorf("it is %s with %v tokens, want idle with 9", got.State, got.GeneratedTokens)
	}
}
