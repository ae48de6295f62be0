package requests

import (
	"encoding/json"
	"flag"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/history"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/misses"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

var rerecord = flag.Bool("record", false, "keep what the real servers did in testdata")

// scene is some traffic, and what llmtop must make of it.
type scene struct {
	name string
	// on picks the releases that can play it; nil stands for all.
	on      func(lab.Release) bool
	options lab.Options
	// context is 4096 unless given.
	context string
	play    func(*stage)
	// cause is that of its one cache_miss, or empty for none. Each miss loses about so many tokens.
	cause misses.Cause
	lost  int64
	check func(*testing.T, lab.Release, []monitor.Snapshot)
}

// stage is a server, and the llmtop that watches it.
type stage struct {
	t      *testing.T
	server *lab.Server
	watch  *lab.Watch
	asked  int
}

// ask sends a prompt, with more fields for its request, and waits until llmtop has seen it end.
func (s *stage) ask(prompt string, more map[string]any) {
	s.t.Helper()
	path, request := "/completion", map[string]any{"prompt": prompt, "n_predict": 4}
	if s.server.Ollama {
		path, request = "/api/generate", map[string]any{"model": "lab", "prompt": prompt, "raw": true, "options": map[string]int{"num_predict": 4}}
	}
	maps.Copy(request, more)
	body, err := json.Marshal(request)
	lab.Check(s.t, err)
	if status, reply := s.server.Post(s.t, path, string(body)); status != http.StatusOK && status != http.StatusBadRequest {
		s.t.Fatalf("%d: %s", status, reply)
	}
	s.asked++
	s.watch.Until(s.t, "the request's row", func(monitor.Snapshot) bool { return len(ended(s.watch.Seen)) >= s.asked })
}

// turn is a conversation's prompt: each has the last one at its start.
func turn(conversation uint64, n int) string { return lab.Prompt(firstTurn+50*n, conversation) }

// meanTurn is about what each of the first two turns leaves in the cache.
const firstTurn, meanTurn = 1100, 1130

// changing plays three turns whose prompts share only their first tokens.
func changing(shared int) func(*stage) {
	return func(s *stage) {
		for n := range 3 {
			s.ask(lab.Prompt(shared, 1)+" "+lab.Prompt(3, uint64(100+n))+" "+turn(2, n), nil)
		}
	}
}

func isLlama(r lab.Release) bool { return !r.IsOllama() }

var scenes = []scene{
	{name: "growing", play: func(s *stage) {
		// Two conversations take turns, with a short request between them. Then come two new ones.
		for n := range 3 {
			s.ask(turn(1, n), nil)
			s.ask(lab.Prompt(30, 9), nil)
			s.ask(turn(2, n+8), nil)
		}
		s.ask(turn(3, 1), nil)
		s.ask(turn(4, 0), nil)
	}},
	{
		name: "prefix", options: lab.Options{Args: oneSlot}, play: changing(200), cause: misses.PrefixChanged, lost: meanTurn,
		check: func(t *testing.T, _ lab.Release, snapshots []monitor.Snapshot) {
			if at := maybe.Value(events(snapshots, monitor.CacheMiss)[0].Miss.AtToken); at < 200 || at > 204 {
				t.Errorf("the change after 200 tokens is placed at %d", at)
			}
		},
	},
	// With the default four slots, so early a change sends each turn to another.
	{name: "early", play: changing(30), cause: misses.PrefixChanged, lost: meanTurn},
	{
		name: "taken", options: lab.Options{Args: oneSlot, Env: []string{"LLAMA_ARG_CACHE_RAM=0"}}, cause: misses.SlotTaken, lost: meanTurn,
		play: func(s *stage) {
			for n := range 3 {
				s.ask(turn(1, n), nil)
				s.ask(lab.Prompt(300, uint64(9+n)), nil)
			}
		},
	},
	{name: "reloaded", cause: misses.Reloaded, lost: meanTurn, play: func(s *stage) {
		for n := range 3 {
			if n > 0 {
				s.reload()
			}
			s.ask(turn(1, n), nil)
		}
	}},
	{name: "unresumed", on: isLlama, cause: misses.CannotResume, lost: meanTurn, play: func(s *stage) {
		for n := range 3 {
			s.ask(turn(1, n), map[string]any{"cache_prompt": false})
		}
	}},
	{
		name: "cut", on: lab.Release.IsOllama, context: "2304", cause: misses.ContextCut, lost: 1150,
		play: func(s *stage) {
			for n := range 3 {
				s.ask(lab.Prompt(2400+50*n, 1), nil)
			}
		},
		check: func(t *testing.T, _ lab.Release, snapshots []monitor.Snapshot) {
			wantFolded(t, snapshots, monitor.Truncated, monitor.NoteTruncated, 3, "2501 tokens")
		},
	},
	{
		name: "refused", on: isLlama,
		play: func(s *stage) {
			for range 3 {
				s.ask(lab.Prompt(5000, 1), nil)
			}
		},
		check: func(t *testing.T, _ lab.Release, snapshots []monitor.Snapshot) {
			wantFolded(t, snapshots, monitor.Refused, monitor.NoteRefused, 3, "5001 tokens, too long for a context of 4096")
		},
	},
}

// reload empties the server's memory: Ollama unloads the model, and llama-server starts again.
func (s *stage) reload() {
	if !s.server.Ollama {
		s.server.Restart(s.t)
		s.watch.Fresh(s.t)
		s.watch.UntilState(s.t, monitor.Idle)
		return
	}
	s.server.Post(s.t, "/api/generate", `{"model":"lab","keep_alive":0}`)
	s.watch.UntilServer(s.t, "no model", func(e monitor.Server) bool { return e.Model == nil })
	s.asked = len(untilEnded(s.t, s.watch, 0)) // the request to unload can have had a row
}

func wantFolded(t *testing.T, snapshots []monitor.Snapshot, kind monitor.Kind, note sample.NoteCode, count int, words string) {
	t.Helper()
	told := events(snapshots, kind)
	if len(told) != 1 || told[0].Count != count || !strings.Contains(told[0].Message, words) || told[0].Advice == nil {
		t.Errorf("want one %s of %d with %q: %s", kind, count, words, lab.JSON(told))
	}
	rows := ended(snapshots)
	if noted := slices.DeleteFunc(slices.Clone(rows), func(r monitor.Request) bool { return !hasNote(r, note) }); len(noted) != count {
		t.Errorf("%d rows have the note %s: %s", len(noted), note, lab.JSON(rows))
	}
}

func (s scene) verify(t *testing.T, r lab.Release, snapshots []monitor.Snapshot) {
	t.Helper()
	told, rows := events(snapshots, monitor.CacheMiss), ended(snapshots)
	switch {
	case s.cause == "" && len(told) > 0:
		t.Fatalf("there was no miss: %s\n%s", lab.JSON(told), lab.JSON(rows))
	case s.cause == "":
	case len(told) != 1 || told[0].Miss.Cause != s.cause || told[0].Count != 2 || told[0].Advice == nil:
		t.Fatalf("want two misses as one %s: %s\n%s", s.cause, lab.JSON(told), lab.JSON(rows))
	default:
		t.Log(told[0].Message)
		s.verifyCost(t, told[0].Miss, rows)
	}
	if s.check != nil {
		s.check(t, r, snapshots)
	}
}

// verifyCost compares the loss with the server's own times for the last two long prompts, which were nearly all lost.
func (s scene) verifyCost(t *testing.T, miss *monitor.Miss, rows []monitor.Request) {
	t.Helper()
	long := slices.DeleteFunc(slices.Clone(rows), func(r monitor.Request) bool { return maybe.Value(r.PromptTokens) < firstTurn })
	var seconds float64
	for _, r := range long[1:] {
		seconds += (maybe.Value(r.TTFTMs) - maybe.Value(r.QueueMs)) / 1000
	}
	if !lab.Within(miss.Tokens, 2*s.lost, 0.05) || !lab.Within(maybe.Value(miss.Seconds), seconds, 0.1) {
		t.Errorf("twice %d tokens took %.2f s: %s", s.lost, seconds, lab.JSON(miss))
	}
	var onRows float64
	for _, r := range rows {
		onRows += maybe.Value(r.RecomputedSeconds)
	}
	if !lab.Within(onRows, maybe.Value(miss.Seconds), 0.02) {
		t.Errorf("the rows lost %.3f s, and the event has %s", onRows, lab.JSON(miss))
	}
	if !hasNote(long[len(long)-1], sample.NoteCode(s.cause)) || hasNote(long[0], sample.NoteCode(s.cause)) {
		t.Errorf("%s", lab.JSON(long))
	}
}

func (s scene) recording(r lab.Release) string {
	return filepath.Join("testdata", string(r)+"-"+s.name+".llmtop")
}

func (s scene) playsOn(r lab.Release) bool { return s.on == nil || s.on(r) }

// liveScenes are played for real in every run: one on each release. The recordings have them all.
var liveScenes = map[lab.Release]string{lab.NewestLlama: "prefix", lab.Llama9222: "refused", lab.Ollama40: "cut"}

// With -record, this plays every scene, and makes the recordings anew.
func TestMissesOfRealServers(t *testing.T) {
	eachRelease(t, func(t *testing.T, r lab.Release) {
		for _, s := range scenes {
			wanted := *rerecord || s.name == liveScenes[r]
			if wanted && s.playsOn(r) {
				t.Run(s.name, func(t *testing.T) { s.playLive(t, r) })
			}
		}
	})
}

func (s scene) playLive(t *testing.T, r lab.Release) {
	options, context := s.options, "4096"
	options.Release = r
	if s.context != "" {
		context = s.context
	}
	server, user := start(t, options, context), lab.NewUser(t)
	file := filepath.Join(user.Home, "scene.llmtop")
	w := watch(t, user, "--interval", "250ms", "--record", file, server.URL)
	s.play(&stage{t: t, server: server, watch: w})
	w.Fresh(t)
	w.Stop(t, syscall.SIGTERM)
	if *rerecord {
		recorded, err := os.ReadFile(file)
		lab.Check(t, err)
		lab.Check(t, os.MkdirAll("testdata", 0o755))
		lab.Check(t, os.WriteFile(s.recording(r), recorded, 0o600))
	}
	s.verify(t, r, w.Seen)
}

func TestMissesOfRecordedServers(t *testing.T) {
	for _, r := range releases {
		for _, s := range scenes {
			if s.playsOn(r) {
				t.Run(string(r)+"/"+s.name, func(t *testing.T) { s.verify(t, r, replay(t, s.recording(r))) })
			}
		}
	}
}

func replay(t *testing.T, path string) (snapshots []monitor.Snapshot) {
	t.Helper()
	file, err := os.Open(path)
	lab.Check(t, err)
	defer file.Close()
	var m monitor.Monitor
	lab.Check(t, new(history.Reader).Read(file, func(s sample.Sample) bool {
		snapshot, due := m.Feed(s)
		if due {
			snapshots = append(snapshots, snapshot)
		}
		return true
	}))
	if len(ended(snapshots)) < 3 {
		t.Fatalf("%s has %d requests", path, len(ended(snapshots)))
	}
	return snapshots
}
