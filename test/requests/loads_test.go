package requests

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// untilTold waits for an event whose summary matches a pattern. A failure shows the others.
func untilTold(t *testing.T, w *lab.Watch, kind monitor.Kind, pattern string) {
	t.Helper()
	matches := regexp.MustCompile(pattern).MatchString
	defer func() {
		if t.Failed() {
			t.Log(lab.JSON(events(w.Seen, kind)))
		}
	}()
	w.Until(t, pattern, func(monitor.Snapshot) bool {
		return slices.ContainsFunc(events(w.Seen, kind), func(e monitor.Event) bool { return matches(e.Summary) })
	})
}

func TestOllamaTellsWhyModelsComeAndGo(t *testing.T) {
	t.Parallel()
	server := start(t, lab.Options{Release: lab.Ollama40, Env: []string{"OLLAMA_MAX_LOADED_MODELS=1"}}, "4096")
	server.Create(t, "other", lab.Model{Width: 256, Layers: 1})
	w := watch(t, lab.NewUser(t), "--interval", "250ms", server.URL)
	ask := func(fields string) {
		body := fmt.Sprintf(`{"prompt":"ab","raw":true,%s}`, fields)
		if status, reply := server.Post(t, "/api/generate", body); status != http.StatusOK {
			t.Fatalf("%d: %s", status, reply)
		}
	}
	ask(`"model":"lab","options":{"num_predict":2,"num_ctx":16384}`)
	untilTold(t, w, monitor.ModelUnloaded, `^unloaded lab:latest: reloaded, context 4k → 16k`)
	untilTold(t, w, monitor.ModelLoaded, `^reloaded lab:latest in [\d.]+ m?s: context 4k → 16k`)

	ask(`"model":"other","options":{"num_predict":2},"keep_alive":"8s"`)
	untilTold(t, w, monitor.ModelUnloaded, `^unloaded lab:latest: evicted for other:latest$`)
	untilTold(t, w, monitor.ModelLoaded, `^loaded other:latest in [\d.]+ m?s$`)
	untilTold(t, w, monitor.ModelUnloaded, `^unloaded other:latest: its keep-alive time expired$`)
	if loads, unloads := events(w.Seen, monitor.ModelLoaded), events(w.Seen, monitor.ModelUnloaded); len(loads) != 2 || len(unloads) != 3 {
		t.Errorf("%s\n%s", lab.JSON(loads), lab.JSON(unloads))
	}
}

func TestRestartTellsWhatChanged(t *testing.T) {
	t.Parallel()
	options := lab.Options{Release: lab.NewestLlama, Port: lab.FreePort(t), Args: oneSlot}
	first := start(t, options, "4096")
	w := watch(t, lab.NewUser(t), "--interval", "250ms", first.URL)
	first.Stop(t)
	start(t, options, "16384")
	untilTold(t, w, monitor.Restart, `^restarted: context 4k → 16k, flags -c 4096 → -c 16384$`)
	if restarts := events(w.Seen, monitor.Restart); len(restarts) != 1 {
		t.Errorf("%s", lab.JSON(restarts))
	}
}
