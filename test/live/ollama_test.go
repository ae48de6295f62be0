package live

import (
	"encoding/json"
	"slices"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// The uids need no accounts.
const ollamaUID, watcherUID = 61001, 61002

func TestOllamaUnderItsOwnUserIsMeteredWithoutRoot(t *testing.T) {
	eachInParallel(t, lab.Release.IsOllama, func(t *testing.T, r lab.Release) {
		lab.NeedRoot(t)
		if !lab.Isolated(t) {
			return
		}
		server := startLoaded(t, r, brisk, ollamaUID)
		w := lab.NewUserAs(t, watcherUID).Watch(t)
		w.UntilState(t, monitor.Idle)
		before := value(settled(t, w).GeneratedTokens)
		received := server.Generate(t, lab.Request{Tokens: 100}).Wait(t)
		s := settled(t, w)
		if got := value(s.GeneratedTokens) - before; !lab.Within(got, received, 0.05) {
			t.Errorf("generated_tokens grew by %d, the client received %d", got, received)
		}
		if value(s.URL) != server.URL || value(s.MemoryBytes) < 40e6 {
			t.Errorf("found at %q with %d bytes of memory; it is at %q with a model of 42 MB", value(s.URL), value(s.MemoryBytes), server.URL)
		}
		// Another user's log is out of reach, so the count is inferred.
		if !slices.Contains(s.Estimated, monitor.FigureGeneratedTokens) {
			t.Errorf("the estimated figures are %v", s.Estimated)
		}
	})
}

func TestOllamaModelsComeAndGo(t *testing.T) {
	eachInParallel(t, lab.Release.IsOllama, func(t *testing.T, r lab.Release) {
		server := lab.StartOllama(t, lab.Options{Release: r})
		server.Create(t, "resting", lab.Tiny, "num_ctx 3072")
		server.Create(t, "working", brisk, "num_ctx 8192")
		w := watchFast(t, server.URL)
		if s := w.UntilState(t, monitor.Idle); s.Model != nil || value(s.Engine) != "ollama" {
			t.Errorf("an empty Ollama is %q with the model %q", value(s.Engine), value(s.Model))
		}

		server.Generate(t, lab.Request{Model: "resting", Tokens: 1}).Wait(t)
		var listed struct {
			Models []struct {
				Size    int64
				Expires time.Time `json:"expires_at"`
			}
		}
		_, body := server.Get(t, "/api/ps")
		lab.Check(t, json.Unmarshal([]byte(body), &listed))
		s := w.UntilServer(t, "the model and its expiry", func(s monitor.Server) bool {
			return s.State == monitor.Idle && value(s.ExpiresAt).Sub(listed.Models[0].Expires).Abs() < time.Second
		})
		if value(s.ContextTokens) != 3072 || value(s.Quant) != "Q8_0" || s.GPUShare == nil || *s.GPUShare != 0 || value(s.ModelBytes) == 0 {
			t.Errorf("the entry does not match %s", body)
		}
		if event := w.UntilEvent(t, monitor.ModelLoaded); value(event.Model) != value(s.Model) {
			t.Errorf("the model %q was loaded, the event says %q", value(s.Model), value(event.Model))
		}

		server.Generate(t, lab.Request{Model: "working", Tokens: endless})
		snapshot := w.Until(t, "two models, one at work", func(s monitor.Snapshot) bool {
			return len(s.Servers) == 2 && slices.ContainsFunc(s.Servers, generating)
		})
		for i, s := range snapshot.Servers {
			if generating(s) != (value(s.Model) == "working" || value(s.Model) == "working:latest") || (s.MemoryBytes != nil) != (i == 0) {
				t.Errorf("entry %d, %s, is %s at %.1f tok/s with %d bytes", i, value(s.Model), s.State, value(s.DecodeTokS), value(s.MemoryBytes))
			}
		}

		server.Post(t, "/api/generate", `{"model":"resting","keep_alive":0}`)
		w.UntilEvent(t, monitor.ModelUnloaded)
		only(t, w.Next(t))
		if crashes := w.Events(monitor.Crash); len(crashes) > 0 {
			t.Errorf("an unload was taken for a crash: %v", crashes[0].Message)
		}
	})
}

func TestListedModelWithoutItsRunnerIsACrash(t *testing.T) {
	eachInParallel(t, lab.Release.IsOllama, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Tiny, 0)
		w := watchFast(t, server.URL)
		model := w.UntilServer(t, "the model", func(s monitor.Server) bool { return s.Model != nil && s.State == monitor.Idle }).Model
		lab.Check(t, syscall.Kill(server.Children()[0], syscall.SIGKILL))
		if event := w.UntilEvent(t, monitor.Crash); value(event.Model) != *model {
			t.Errorf("the crash is of %q, want %q", value(event.Model), *model)
		}
		for range 3 {
			if s := only(t, w.Next(t)); s.Model != nil && s.State == monitor.Idle {
				t.Fatal("a model with no runner is shown idle")
			}
		}
		if n := len(w.Events(monitor.Crash)); n != 1 {
			t.Errorf("%d events for one crash", n)
		}
	})
}

func TestOllamaAtWorkIsNeverShownIdle(t *testing.T) {
	eachInParallel(t, lab.Release.IsOllama, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Small, 0)
		server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 5)
		w := lab.NewUser(t).Watch(t, "--interval", "100ms", server.URL)
		w.UntilServer(t, "tokens", generating)
		for _, snapshot := range w.Seen {
			if s := only(t, snapshot); s.State == monitor.Idle {
				t.Fatal("it was shown idle first")
			}
		}
	})
}

func TestOllamaOnAnotherHostHasAnUnknownSpeedAndSaysWhy(t *testing.T) {
	eachInParallel(t, lab.Release.IsOllama, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Small, 0)
		server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 1)
		w := watchFast(t, distant(t, server).URL)
		s := w.UntilServer(t, "the model", func(s monitor.Server) bool { return s.Model != nil })
		if s.State != monitor.Up || s.DecodeTokS != nil || s.GeneratedTokens != nil || s.MemoryBytes != nil || len(s.Notes) == 0 {
			t.Errorf("it is %s, with figures or with no note: %v", s.State, s.Notes)
		}
	})
}
