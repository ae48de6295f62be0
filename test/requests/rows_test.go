package requests

import (
	"math"
	"slices"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

// byTokens finds the one row of a request, whose reply has a length of its own.
func byTokens(t *testing.T, rows []monitor.Request, tokens int) monitor.Request {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(rows), func(r monitor.Request) bool { return maybe.Value(r.GenTokens) != int64(tokens) })
	if len(found) != 1 {
		t.Fatalf("%d rows have %d tokens: %s", len(found), tokens, lab.JSON(rows))
	}
	return found[0]
}

func TestEachRequestIsOneRow(t *testing.T) {
	eachRelease(t, func(t *testing.T, r lab.Release) {
		server := start(t, lab.Options{Release: r, Args: oneSlot}, "4096")
		w := watch(t, lab.NewUser(t), "--interval", "250ms", server.URL)
		// Three callers share the slot, so that some requests wait for rounds and others pass between two.
		const total = 30
		for first := 1; first <= total; first += 3 {
			var streams []*lab.Stream
			for n := first; n < first+3; n++ {
				streams = append(streams, server.Generate(t, lab.Request{Tokens: n*n/3 + n, Prompt: lab.Prompt(5*n, uint64(n)), Whole: n%2 == 0}))
			}
			for _, stream := range streams {
				stream.Wait(t)
			}
		}
		rows := untilEnded(t, w, total)
		ids := map[string]bool{}
		for n := 1; n <= total; n++ {
			row := byTokens(t, rows, n*n/3+n)
			ids[row.ID] = true
			if row.State != requests.Done || maybe.Value(row.PromptTokens) != int64(5*n+1) { // one token marks the start
				t.Errorf("a prompt of %d tokens: %s", 5*n+1, lab.JSON(row))
			}
		}
		if len(rows) != total || len(ids) != total {
			t.Errorf("%d rows with %d ids for %d requests: %s", len(rows), len(ids), total, lab.JSON(rows))
		}
	})
}

func TestFirstTokenIsTheClients(t *testing.T) {
	eachRelease(t, func(t *testing.T, r lab.Release) {
		server := start(t, lab.Options{Release: r, Args: oneSlot}, longContext)
		w := watch(t, lab.NewUser(t), "--interval", "250ms", server.URL)
		// The request waits behind another until llmtop has seen it, so its first token is mostly its time in the queue.
		ahead := server.Generate(t, lab.Request{Tokens: endless})
		ahead.WaitFor(t, 20)
		const tokens = 7
		sent := time.Now()
		stream := server.Generate(t, lab.Request{Tokens: tokens, Prompt: lab.Prompt(600, 1)})
		queued, _ := untilRequest(t, w, "a second in the queue", func(r monitor.Request) bool {
			return r.State == requests.Queued && maybe.Value(r.QueueMs) > 1000
		})
		ahead.Cancel()
		stream.Wait(t)
		row := byTokens(t, untilEnded(t, w, 2), tokens)
		want := 1000 * stream.Arrivals()[0].Sub(sent).Seconds()
		got := maybe.Value(row.TTFTMs)
		t.Logf("first token after %.0f ms, and %.0f ms for the client", got, want)
		if math.Abs(got-want) > 50+want/10 || row.ID != queued.ID {
			t.Errorf("the client waited %.0f ms, and it was queued as %s: %s", want, queued.ID, lab.JSON(row))
		}
	})
}

func TestCallersThatLeaveAreOneCancelledRowEach(t *testing.T) {
	eachRelease(t, func(t *testing.T, r lab.Release) {
		server := start(t, lab.Options{Release: r, Args: oneSlot}, longContext)
		w := watch(t, lab.NewUser(t), "--interval", "250ms", server.URL)
		ahead := server.Generate(t, lab.Request{Tokens: endless, Whole: true})
		untilRequest(t, w, "the first reply", func(r monitor.Request) bool { return r.State == requests.Decode })
		editor := call(t, "editor", 0, server.Client, 5)
		queued, _ := untilRequest(t, w, "the editor to wait", from("editor", requests.Queued))
		// One leaves after the other: given the slot before it is found gone, the editor would be served.
		editor.Kill()
		untilRequest(t, w, "the editor to be found gone", func(r monitor.Request) bool { return r.State.Ended() })
		ahead.Cancel()
		untilEnded(t, w, 2)
		// A last request shows that the server has logged all that it will of those two.
		server.Generate(t, lab.Request{Tokens: 3}).Wait(t)
		rows := untilEnded(t, w, 3)
		if len(rows) != 3 || rows[0].State != requests.Cancelled || rows[1].State != requests.Cancelled || rows[1].ID != queued.ID {
			t.Errorf("the editor was queued as %s: %s", queued.ID, lab.JSON(rows))
		}
	})
}
