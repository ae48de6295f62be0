package live

import (
	"debug/elf"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// startAs runs the newest llama-server with a command line that begins with these words, as the
// products that ship it have. The client says where the flags make it listen.
func startAs(t *testing.T, words []string, client lab.Client, flags ...string) *lab.Server {
	t.Helper()
	program := lab.NewestLlama.Path(t)
	dir := lab.TempDir(t, 0)
	run := []string{program}
	if len(words) == 2 {
		// The dynamic loader takes the second word for the program's name, so the server never sees it.
		// Run that way, the server finds its back ends in the working folder.
		run = []string{loaderOf(t, program), words[1]}
		lab.Check(t, os.Symlink(program, filepath.Join(dir, words[1])))
		backends, _ := filepath.Glob(filepath.Join(filepath.Dir(program), "libggml-*"))
		for _, backend := range backends {
			lab.Check(t, os.Symlink(backend, filepath.Join(dir, filepath.Base(backend))))
		}
	}
	shell := []string{lab.Program(t, "bash"), "-c", `cd "$HOME" && exec -a "$0" "$@"`, words[0]}
	args := slices.Concat(shell, run, []string{"-m", lab.Tiny.Path(t), "-t", "1", "-c", "512"}, flags)
	process := lab.Start(t, lab.Command{Args: args, Env: []string{"HOME=" + dir}})
	server := &lab.Server{Process: process, Client: &client, Release: lab.NewestLlama}
	server.WaitReady(t)
	return server
}

func loaderOf(t *testing.T, program string) string {
	t.Helper()
	file, err := elf.Open(program)
	lab.Check(t, err)
	defer file.Close()
	path, err := file.Section(".interp").Data()
	lab.Check(t, err)
	return strings.TrimRight(string(path), "\x00")
}

func TestLlamaCppIsFoundAndCountedUnderEachOfItsNames(t *testing.T) {
	t.Parallel()
	lab.NewestLlama.Path(t)
	if !lab.Isolated(t) {
		return
	}
	const key = "key-71c2aa"
	socket := lab.TempDir(t, 0) + "/inference-runner-0.sock"
	local := func(port string) string { return "http://127.0.0.1:" + port }
	servers := map[string]*lab.Server{
		"llama-server :9931": startAs(t, []string{"llama-server"}, lab.Client{URL: local("9931")}, "--host", "127.0.0.1,"+socket+".2.sock"),
		"LM Studio :4001": startAs(t, []string{"/home/me/.lmstudio/extensions/backends/llama-server"},
			lab.Client{URL: local("4001"), Key: key}, "--port", "4001", "--api-key", key),
		"llamafile :4002": startAs(t, []string{"/usr/bin/ape", "./model.llamafile"}, lab.Client{URL: local("4002")}, "--port", "4002"),
		"Docker Model Runner inference-runner-0.sock": startAs(t, []string{"/app/bin/com.docker.llama-server"},
			lab.Client{URL: "unix://" + socket}, "--host", socket, "--metrics"),
	}
	user := lab.NewUser(t)
	w := user.Watch(t, fast...)
	for name, server := range servers {
		w.Until(t, name+" to be idle", func(s monitor.Snapshot) bool { return at(s, server.URL).State == monitor.Idle })
		received := int64(server.Generate(t, lab.Request{Tokens: 40}).Wait(t))
		s := at(w.Until(t, name+"'s tokens", func(s monitor.Snapshot) bool {
			return value(at(s, server.URL).GeneratedTokens) == received
		}), server.URL)
		if s.Name != name || value(s.Engine) != "llama-server" || !slices.Contains(s.Flags, "-t") || s.MemoryBytes == nil {
			t.Errorf("%s is shown as %s", name, lab.JSON(s))
		}
		if strings.HasPrefix(name, "LM Studio") && noteWith(s, "--metrics") {
			t.Errorf("LM Studio's user is told to add a flag: %v", s.Notes)
		}
	}
	checkNotShown(t, user, []string{key}, user.Run(t, "doctor"), w.Stop(t, os.Interrupt))
}

// The lab has no build with the unified program, so this test's own stands in for it.
func TestLlamaServeIsFoundWithItsFlags(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	self, err := os.Executable()
	lab.Check(t, err)
	program := filepath.Join(t.TempDir(), "llama")
	lab.Check(t, os.Symlink(self, program))
	lab.Start(t, lab.Command{Args: []string{program, "serve", "-ngl", "0"}})
	s := watchFast(t).UntilServer(t, "tokens", generating)
	if s.Name != "llama-server :9931" || !slices.Equal(s.Flags, []string{"-ngl", "0"}) {
		t.Errorf("it is %q, with the flags %q", s.Name, s.Flags)
	}
}

func TestServerInANetworkOfItsOwn(t *testing.T) {
	t.Parallel()
	lab.NeedRoot(t)
	program := lab.NewestLlama.Path(t)
	if !lab.Isolated(t) {
		return
	}
	lab.Start(t, lab.Command{Args: []string{
		lab.Program(t, "unshare"), "--net", "sh", "-c", lab.Program(t, "ip") + ` link set lo up && exec "$@"`, "sh",
		program, "-m", lab.Tiny.Path(t), "-t", "1", "-np", "3", "-c", "768",
	}})
	s := lab.NewUser(t).Watch(t, fast...).UntilServer(t, "its slots", func(s monitor.Server) bool { return len(s.Slots) == 3 })
	if s.URL != nil || value(s.Model) != lab.Tiny.Name() {
		t.Errorf("root sees %s", lab.JSON(s))
	}
	s = lab.NewUserAs(t, watcherUID).Watch(t, fast...).UntilServer(t, "the way out", func(s monitor.Server) bool { return noteWith(s, "as root") })
	if s.State == monitor.Down || s.MemoryBytes == nil || s.DecodeTokS != nil {
		t.Errorf("another user sees %s", lab.JSON(s))
	}
}

func TestBasicAuthLetsInAndIsNeverShown(t *testing.T) {
	t.Parallel()
	const password, encoded = "pw/51e0c9", "bWU6cHcvNTFlMGM5"
	mock := lab.MockLlama("guarded")
	url := lab.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Basic "+encoded {
			mock.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="llm"`)
		http.Error(w, "", http.StatusUnauthorized)
	}))
	withLogin := func(login string) string { return strings.Replace(url, "//", "//"+login+"@", 1) }
	user := lab.NewUser(t)
	user.WriteConfig(t, fmt.Sprintf("[[server]]\nname = \"named\"\nurl = %q\nuser = \"me\"\npassword = %q\n", withLogin("you:old"), password))
	for i, target := range []string{withLogin("me:pw%2F51e0c9"), "named"} {
		w := user.Watch(t, "--interval", "250ms", "--record", filepath.Join(user.Home, fmt.Sprint("recording-", i)), target)
		if s := w.UntilServer(t, "tokens", generating); value(s.URL) != url {
			t.Errorf("it is shown at %q", value(s.URL))
		}
		checkNotShown(t, user, []string{"51e0c9", encoded}, w.Stop(t, os.Interrupt), user.Run(t, "doctor", target))
	}
	for target, want := range map[string]string{url: "wants a user and a password", withLogin("me:wrong"): "refuses the user or the password"} {
		if s := lab.NewUser(t).Watch(t, target).UntilState(t, monitor.Unauthorized); !strings.Contains(value(s.Problem), want) {
			t.Errorf("the problem is %q, want %q", value(s.Problem), want)
		}
	}
}
