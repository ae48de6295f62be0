package live

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func TestRestartGivesAnEventAndNoWildRate(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Small, 0)
		watches := []*lab.Watch{watchFast(t, server.URL), watchFast(t, distant(t, server).URL)}
		for _, w := range watches {
			w.UntilState(t, monitor.Idle)
		}
		all := replies{server.Generate(t, lab.Request{Tokens: 10})}
		all[0].Wait(t)
		all = append(all, server.Generate(t, lab.Request{Tokens: endless}))
		all[1].WaitFor(t, 10)
		id := watches[0].UntilServer(t, "tokens", generating).ID

		server.Restart(t)
		all = append(all, server.Generate(t, lab.Request{Tokens: endless}))
		for _, w := range watches {
			w.UntilEvent(t, monitor.Restart)
			w.Fresh(t)
			s := w.UntilServer(t, "tokens after the restart", generating)
			if received := all[0].Count() + all[1].Count() + all[2].Count(); float64(value(s.GeneratedTokens)) > 1.05*float64(received) {
				t.Errorf("generated_tokens is %d, the clients received %d", *s.GeneratedTokens, received)
			}
			received := float64(all[0].Count() + all[1].Count() + all[2].Count())
			const shortestRound = 0.1 // seconds
			for _, snapshot := range w.Seen {
				s := only(t, snapshot)
				negative := min(value(s.DecodeTokS), value(s.PromptTokS), value(s.CPUPercent)) < 0
				if negative || value(s.DecodeTokS) > received/shortestRound {
					t.Errorf("%.1f tok/s (the clients got %.0f in all), %.1f prompt tok/s, %.1f%% CPU", value(s.DecodeTokS), received, value(s.PromptTokS), value(s.CPUPercent))
				}
			}
			checkTotalsNeverFall(t, w)
			if n := len(w.Events(monitor.Restart)); n != 1 {
				t.Errorf("%d events for one restart", n)
			}
		}
		if got := only(t, watches[0].Next(t)).ID; got != id {
			t.Errorf("its id was %q and is %q", id, got)
		}
	})
}

func TestServerGoesFromDownOverLoadingToIdleAndBack(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := lab.StartLlama(t, lab.Options{Release: r})
		server.Kill()
		w := watchFast(t, server.URL)
		if s := w.UntilState(t, monitor.Down); s.Engine != nil || s.DecodeTokS != nil {
			t.Error("a server that never answered has an engine or a speed")
		}

		// A pipe that nobody writes to is a model that loads for ever.
		model := filepath.Join(t.TempDir(), "slow.gguf")
		lab.Check(t, syscall.Mkfifo(model, 0o600))
		server = lab.StartLlama(t, lab.Options{Release: r, Port: server.Port, NoModel: true, NoWait: true, Args: []string{"-m", model, "--slots"}})
		if s := w.UntilState(t, monitor.Loading); value(s.Engine) != "llama-server" || value(s.DecodeTokS) != 0 {
			t.Errorf("a loading server's engine is %q, and its speed %v", value(s.Engine), value(s.DecodeTokS))
		}

		lab.Check(t, os.Remove(model))
		lab.Check(t, os.Symlink(lab.Tiny.Path(t), model))
		server.Restart(t)
		if s := w.UntilState(t, monitor.Idle); value(s.Model) != "slow" {
			t.Errorf("its model is %q", value(s.Model))
		}
		w.UntilEvent(t, monitor.WentUp)

		server.Stop(t)
		gone := func(s monitor.Server) bool { return s.State == monitor.Down && s.MemoryBytes == nil }
		if s := w.UntilServer(t, "its process to be gone", gone); s.DecodeTokS != nil || s.Problem == nil {
			t.Error("a server that has ended has a speed, or no cause is named")
		}
		w.UntilEvent(t, monitor.WentDown)
	})
}

func TestRouterShowsItsLoadedModelsAndLoadsNone(t *testing.T) {
	eachInParallel(t, recentLlama, func(t *testing.T, r lab.Release) {
		dir := t.TempDir()
		for _, name := range []string{"used.gguf", "unused.gguf"} {
			lab.Check(t, os.Symlink(lab.Small.Path(t), filepath.Join(dir, name)))
		}
		server := lab.StartLlama(t, lab.Options{Release: r, NoModel: true, Args: []string{"--models-dir", dir, "--metrics", "--sleep-idle-seconds", "3"}})
		w := watchFast(t, server.URL)
		w.Next(t)
		if s := only(t, w.Next(t)); s.Model != nil || s.State == monitor.Down || len(server.Children()) > 0 {
			t.Fatalf("an empty router is %s, with the model %q and %d children", s.State, value(s.Model), len(server.Children()))
		}

		stream := server.Generate(t, lab.Request{Model: "used", Tokens: endless})
		if s := w.UntilServer(t, "tokens", generating); value(s.Model) != "used" {
			t.Errorf("the model is %q", value(s.Model))
		}
		w.UntilEvent(t, monitor.ModelLoaded)
		before := wakings(server)
		stream.Cancel()
		w.UntilState(t, monitor.Sleeping)
		checkStaysAsleep(t, w)
		if wakings(server) != before {
			t.Error("its model was woken")
		}

		server.Post(t, "/models/unload", `{"model":"used"}`)
		w.UntilEvent(t, monitor.ModelUnloaded)
		lab.Until(t, "its child to end", func() bool { return len(server.Children()) == 0 })
		w.Fresh(t)
		if s := only(t, w.Next(t)); s.Model != nil || len(server.Children()) > 0 || len(w.Events(monitor.Crash)) > 0 {
			t.Errorf("after the unload: the model %q, %d children, crashes %v", value(s.Model), len(server.Children()), w.Events(monitor.Crash))
		}
	})
}

func TestAPIKey(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		const key, wrong = "right-8f3a1c", "wrong-77d20e"
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Small, Args: append([]string{"--api-key", key}, bothSources...)})
		server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 1)
		for _, c := range []struct {
			name, env string
			flags     []string
			admitted  bool
		}{
			{name: "server's own command line", admitted: true},
			{name: "wrong", env: wrong},
			{name: "environment", env: key, admitted: true},
			{name: "flag over environment", env: wrong, flags: []string{"--api-key", key}, admitted: true},
		} {
			user := lab.NewUser(t)
			user.Env = append(user.Env, "LLMTOP_API_KEY="+c.env)
			w := user.Watch(t, append(c.flags, server.URL)...)
			if c.admitted {
				w.UntilServer(t, "tokens with the key from the "+c.name, generating)
			} else if s := w.UntilState(t, monitor.Unauthorized); !strings.Contains(value(s.Problem), "LLMTOP_API_KEY") || s.DecodeTokS != nil {
				t.Errorf("key %s: the problem %q names no way out, or there is a speed", c.name, value(s.Problem))
			}
			checkNotShown(t, user, []string{key, wrong}, w.Stop(t, os.Interrupt), user.Run(t, append([]string{"doctor", server.URL}, c.flags...)...))
		}
		s := watchFast(t, distant(t, server).URL).UntilState(t, monitor.Unauthorized)
		if !strings.Contains(value(s.Problem), "LLMTOP_API_KEY") {
			t.Errorf("with no key, the problem %q names no way out", value(s.Problem))
		}
	})
}

// Build 5649 lists each slot's prompt.
func TestPromptsAreNeverShownOrKept(t *testing.T) {
	t.Parallel()
	const private = "my diagnosis is private"
	server := startLoaded(t, lab.OldestLlama, lab.Small, 0)
	server.Generate(t, lab.Request{Tokens: endless, Prompt: private}).WaitFor(t, 1)
	if _, slots := server.Get(t, "/slots"); !strings.Contains(slots, private) {
		t.Fatal("this build does not list prompts, so the test proves nothing")
	}
	user := lab.NewUser(t)
	w := user.Watch(t, server.URL)
	w.UntilServer(t, "tokens", generating)
	checkNotShown(t, user, []string{private}, w.Stop(t, os.Interrupt), user.Run(t, "doctor", server.URL))
}

// certificate writes a self-signed certificate for 127.0.0.1, and its key.
func certificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	lab.Check(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	lab.Check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	lab.Check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func TestPrefixSocketAndTLS(t *testing.T) {
	for _, way := range []string{"prefix", "socket", "tls"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			if !lab.Isolated(t) {
				return
			}
			cert, key := certificate(t)
			server := lab.StartLlama(t, lab.Options{Model: lab.Small, Args: map[string][]string{
				"prefix": {"--api-prefix", "/llm/one"},
				"socket": {"--host", lab.TempDir(t, 0) + "/llama.sock"},
				"tls":    {"--ssl-cert-file", cert, "--ssl-key-file", key},
			}[way]})
			server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 1)
			user := lab.NewUser(t)
			found := user.Watch(t)
			user.Env = append(user.Env, "SSL_CERT_FILE="+cert)
			for how, w := range map[string]*lab.Watch{"found": found, "named": user.Watch(t, server.URL)} {
				if s := w.UntilServer(t, "tokens of the server "+how, generating); value(s.URL) != server.URL || s.MemoryBytes == nil {
					t.Errorf("%s, it is at %q with %d bytes of memory; want %q", how, value(s.URL), value(s.MemoryBytes), server.URL)
				}
			}
		})
	}
}

func TestFlagsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Env: []string{"LLAMA_ARG_ENDPOINT_METRICS=1", "LLAMA_ARG_ALIAS=renamed", "LLAMA_ARG_N_PARALLEL=3"}})
	s := watchFast(t, server.URL).UntilState(t, monitor.Idle)
	if value(s.Model) != "renamed" || value(s.SlotsTotal) != 3 || s.Queued == nil || noteWith(s, "--metrics") {
		t.Errorf("model %q, %d slots, queue %v, notes %v", value(s.Model), value(s.SlotsTotal), s.Queued, s.Notes)
	}
}
