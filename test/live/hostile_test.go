package live

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func sends(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprint(w, body)
	}
}

// neverEnds sends a start, and then one piece after another.
func neverEnds(start, piece string, pause time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, start)
		for r.Context().Err() == nil {
			fmt.Fprint(w, piece)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(pause)
		}
	}
}

// llamaBut is a sound server with one bad endpoint.
func llamaBut(path string, bad http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", lab.MockLlama("model"))
	mux.Handle(path, bad)
	return mux
}

// says is all that an entry tells of its trouble.
func says(s monitor.Server) string { return fmt.Sprint(value(s.Problem), s.Notes) }

func TestBadTargetCostsOnlyItsOwnRow(t *testing.T) {
	t.Parallel()
	elsewhere := newSpy(t, lab.MockLlama("elsewhere"))
	const json = "application/json"
	causes := map[string]string{fmt.Sprintf("http://127.0.0.1:%d", lab.FreePort(t)): "refused"}
	for _, bad := range []struct {
		handler http.Handler
		cause   string
	}{
		{lab.Hang, "not answer"},
		{neverEnds("", " ", 200*time.Millisecond), "not finish"},
		{http.RedirectHandler(elsewhere.URL+"/props", http.StatusFound), "redirects"},
		{http.RedirectHandler("/again", http.StatusFound), "redirects"},
		{sends("text/html", "<html>It works!</html>"), "web page"},
		{sends(json, `{"default_generation_settings":{`), "JSON"},
		{sends(json, `{"total_slots":NaN}`), "JSON"},
		{http.NotFoundHandler(), "not .*server|404"},
		{http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "closes"},
		{llamaBut("/slots", sends(json, `[{"id":0,"next_token":{"n_decoded":NaN}}]`)), "JSON"},
		{llamaBut("/slots", sends(json, `{"slots":"none"}`)), "/slots"},
		{llamaBut("/slots", sends("text/html", "<html>Bad gateway</html>")), "web page"},
	} {
		causes[lab.Serve(t, bad.handler)] = bad.cause
	}
	good := lab.Serve(t, lab.MockLlama("good"))
	targets := []string{good}
	for url := range causes {
		targets = append(targets, url)
	}

	w := lab.NewUser(t).Watch(t, targets...)
	snapshot := w.Next(t)
	for url, cause := range causes {
		named := func(s monitor.Snapshot) bool { return regexp.MustCompile(cause).MatchString(says(at(s, url))) }
		if !named(snapshot) {
			snapshot = w.Until(t, fmt.Sprintf("%s to name the cause %q", url, cause), named)
		}
	}
	w.Until(t, "the sound server's speed", func(s monitor.Snapshot) bool {
		return lab.Within(value(at(s, good).DecodeTokS), lab.MockRate, 0.2)
	})
	for _, snapshot := range w.Seen {
		if len(snapshot.Servers) != len(targets) {
			t.Fatalf("%d entries for %d targets", len(snapshot.Servers), len(targets))
		}
		if s := at(snapshot, good); s.Problem != nil {
			t.Errorf("the sound server %s", *s.Problem)
		}
	}
	if n := elsewhere.count(func(*http.Request) bool { return true }); n > 0 {
		t.Errorf("%d requests followed a redirect to another server", n)
	}
}

func TestOddMetricsLeaveTheSpeedTrue(t *testing.T) {
	t.Parallel()
	var targets []string
	for _, body := range []string{
		"llamacpp:tokens_predicted_total -nan\nllamacpp:prompt_tokens_total NaN\nllamacpp:requests_deferred +Inf\nllamacpp:requests_processing -1e300\n",
		`"# HELP llamacpp:tokens_predicted_total n\nllamacpp:tokens_predicted_total 0\n"`,
		"\x00\xff{{{\n",
		"",
	} {
		targets = append(targets, lab.Serve(t, llamaBut("/metrics", sends("text/plain", body))))
	}
	w := lab.NewUser(t).Watch(t, targets...)
	for _, url := range targets {
		s := at(w.Until(t, "the speed from /slots", func(s monitor.Snapshot) bool {
			return lab.Within(value(at(s, url).DecodeTokS), lab.MockRate, 0.2)
		}), url)
		if s.Queued != nil || s.PromptTokS != nil {
			t.Errorf("a queue of %d and %v prompt tok/s, from no number", value(s.Queued), value(s.PromptTokS))
		}
	}
}

func TestEndlessBodyLeavesMemoryBounded(t *testing.T) {
	t.Parallel()
	flood := neverEnds(`["`, strings.Repeat("x", 1<<20), 0)
	for name, handler := range map[string]http.Handler{"all": flood, "slots": llamaBut("/slots", flood), "metrics": llamaBut("/metrics", flood)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			user := lab.NewUser(t)
			user.Binary = lab.PlainBinary(t)
			w := user.Watch(t, "--interval", "250ms", lab.Serve(t, handler))
			w.UntilServer(t, "the cause", func(s monitor.Server) bool { return strings.Contains(says(s), "MiB") })
			var most uint64
			for range 8 {
				w.Next(t)
				memory, err := (&process.Process{Pid: int32(w.PID)}).MemoryInfo()
				lab.Check(t, err)
				most = max(most, memory.RSS>>20)
			}
			t.Logf("%d MiB resident", most)
			// A buffer that doubles up to a slot's cap of 8 MiB, with room to spare.
			if most > 128 {
				t.Errorf("%d MiB resident", most)
			}
		})
	}
}

// Opening a pipe that nobody writes to hangs, as any file on a lost mount does.
func TestLogThatHangsHoldsUpNoRound(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "server.log")
	lab.Check(t, os.WriteFile(log, nil, 0o600))
	w := watchFast(t, "--log", log, lab.Serve(t, lab.MockLlama("m")))
	w.Next(t)
	lab.Check(t, syscall.Mkfifo(log+".new", 0o600))
	lab.Check(t, os.Rename(log+".new", log))
	w.Fresh(t)
	for range 3 {
		w.UntilServer(t, "tokens", generating)
	}
}

func TestEscapeSequencesNeverReachTheTerminal(t *testing.T) {
	t.Parallel()
	const attack = `evil\u001b]0;title\u0007\u001b[2J\u009b31m\r\n\u202e`
	named := lab.Serve(t, llamaBut("/props", sends("application/json",
		`{"default_generation_settings":{},"model_alias":"`+attack+`","build_info":"b9999`+attack+`"}`)))
	failing := lab.Serve(t, llamaBut("/slots", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"message":"`+attack+`"}}`, http.StatusInternalServerError)
	})))
	for _, command := range [][]string{{}, {"doctor"}, {"watch", "--json", "--count", "1"}} {
		result := lab.NewUser(t).Run(t, append(command, named, failing)...)
		out := result.Stdout + result.Stderr
		if !strings.Contains(out, "evil") || strings.ContainsAny(out, "\x1b\a\u009b\r\u202e") || strings.Contains(out, `\u001b`) {
			t.Errorf("llmtop %v printed %q", command, out)
		}
	}
}

func TestKeyThatAServerEchoesIsNotShown(t *testing.T) {
	t.Parallel()
	const key = "key-c41f09"
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf(`{"error":"cannot use %s"}`, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")), http.StatusInternalServerError)
	})
	user := lab.NewUser(t)
	args := []string{"--api-key", key, lab.Serve(t, echo), lab.Serve(t, llamaBut("/slots", echo))}
	w := user.Watch(t, args...)
	w.UntilServer(t, "the server's message", func(s monitor.Server) bool { return strings.Contains(says(s), "cannot use") })
	checkNotShown(t, user, []string{key}, user.Run(t, append([]string{"doctor"}, args...)...), w.Stop(t, os.Interrupt))
}

// checkNotShown looks for secrets in what llmtop printed, and in the files that it wrote.
func checkNotShown(t *testing.T, user *lab.User, secrets []string, results ...lab.Result) {
	t.Helper()
	texts := map[string]string{"the output": fmt.Sprint(results)}
	_ = filepath.WalkDir(user.Home, func(path string, entry fs.DirEntry, err error) error { // it may have written none
		if err == nil && entry.Type().IsRegular() && entry.Name() != "config.toml" {
			data, _ := os.ReadFile(path)
			texts[path] = string(data)
			if unpacked, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
				data, _ = io.ReadAll(unpacked) // an open recording has no end yet
				texts[path] = string(data)
			}
		}
		return nil
	})
	for where, text := range texts {
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				t.Errorf("%q is in %s", secret, where)
			}
		}
	}
}
