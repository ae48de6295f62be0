package llama

import (
	"fmt"
	"strings"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/maybe"
)

// launchOf reads a command line, in which NAME=value words before the program are its environment.
func launchOf(command string) (engines.Launch, bool) {
	args := strings.Fields(command)
	var env []string
	for strings.Contains(args[0], "=") {
		env, args = append(env, args[0]), args[1:]
	}
	return Engine{}.Launch(args, env)
}

func TestServerIsKnownUnderEachOfItsNames(t *testing.T) {
	for command, want := range map[string]string{
		"llama-server -m /m/a.gguf":                                       "|a|[9931 8080]",
		"/usr/bin/llama serve -m /m/a.gguf --port 81":                     "|a|[81]",
		"llama server -hf ggml-org/gemma-3-1b-it-GGUF":                    "|ggml-org/gemma-3-1b-it-GGUF|[9931 8080]",
		"llama-server -mu https://host/a.gguf?signature=1":                "|a|[9931 8080]",
		"/home/me/.lmstudio/extensions/backends/x/llama-server -m a.gguf": "LM Studio|a|[9931 8080]",
		"/app/bin/com.docker.llama-server --model /m/a.gguf":              "Docker Model Runner|a|[9931 8080]",
		"/usr/bin/ape ./Qwen3-4B.llamafile":                               "llamafile|Qwen3-4B|[8080]",
		"/home/me/.ape-1.10 ./llamafile-0.9.3 --server -m a.gguf":         "llamafile|a|[8080]",
	} {
		l, ok := launchOf(command)
		if got := fmt.Sprintf("%s|%s|%v", l.Product, l.Model, l.Ports()); !ok || got != want {
			t.Errorf("%q is %q (a server: %t), want %q", command, got, ok, want)
		}
	}
	for _, command := range []string{
		"llama", "llama cli -m a.gguf", "llama bench -m serve", "llama serve --cache-list", "llama-server --help",
		"llama-swap", "./a.llamafile --cli -p hello", "vim a.llamafile", "grape a.llamafile",
	} {
		if _, ok := launchOf(command); ok {
			t.Errorf("%q is taken for a server", command)
		}
	}
}

func TestHostTakesAList(t *testing.T) {
	for list, want := range map[string]string{
		"127.0.0.1,/run/a.sock": "127.0.0.1||[]|[/run/a.sock]",
		"/run/a.sock,::1,box":   "::1||[box]|[/run/a.sock]",
		"a.sock,b.sock":         "|a.sock|[]|[b.sock]",
	} {
		l, _ := launchOf("llama-server --host " + list)
		if got := fmt.Sprintf("%s|%s|%v|%v", l.Host, l.Socket, l.OtherHosts, l.OtherSockets); got != want {
			t.Errorf("%q is %q, want %q", list, got, want)
		}
	}
}

func TestOnlyAKeyOnTheCommandLineIsTaken(t *testing.T) {
	for command, want := range map[string]string{
		"llama-server --api-key one,two":      "one",
		"llama-server --api-key-file /keys":   "",
		"LLAMA_API_KEY=one llama-server -c 8": "",
	} {
		if l, _ := launchOf(command); l.Key != want {
			t.Errorf("%q has the key %q, want %q", command, l.Key, want)
		}
	}
}

func TestHowWeightsAreLoaded(t *testing.T) {
	for command, want := range map[string]struct{ copied, locked bool }{
		"llama-server":                         {},
		"llama-server --no-mmap --mlock":       {copied: true, locked: true},
		"llama-server --no-mmap --mmap":        {},
		"llama-server -lm none":                {copied: true},
		"llama-server --load-mode dio":         {copied: true},
		"llama-server --load-mode mmap+mlock":  {locked: true},
		"LLAMA_ARG_LOAD_MODE=none llama serve": {copied: true},
	} {
		l, _ := launchOf(command)
		if s := l.Settings; s.NoMmap != want.copied || s.Mlock != want.locked {
			t.Errorf("%q: copied %t, locked %t", command, s.NoMmap, s.Mlock)
		}
	}
}

func TestWhichFlagsMeanDrafting(t *testing.T) {
	for command, want := range map[string]bool{
		"llama-server --spec-type none":                  false,
		"llama-server --spec-type ngram-mod":             true,
		"llama-server --spec-draft-hf a/b":               true,
		"llama-server --hf-repo-draft a/b":               true,
		"LLAMA_ARG_SPEC_TYPE=ngram-mod llama-server":     true,
		"LLAMA_ARG_SPEC_DRAFT_MODEL=d.gguf llama-server": true,
	} {
		if l, _ := launchOf(command); l.Settings.Speculative != want {
			t.Errorf("%q drafts: %t", command, !want)
		}
	}
}

func TestSharedPoolAndItsSize(t *testing.T) {
	for flags, want := range map[string]struct {
		shared bool
		tokens int64
	}{
		"-c 32768":                            {true, 32768},
		"-c 32768 -np 4":                      {},
		"-c 32768 -np 4 -kvu --no-kv-unified": {},
		"-c 32768 -np 4 -kvu --kv-unified-per-slot 8192": {true, 32768},
		"-np 2 -kvu --kv-unified-per-slot 8192":          {true, 16384},
		"-np 2 -kvu":                                     {shared: true},
	} {
		l, _ := launchOf("llama-server " + flags)
		if s := l.Settings; s.SharedPool != want.shared || maybe.Value(s.PoolTokens) != want.tokens {
			t.Errorf("%q: shared %t, %d tokens", flags, s.SharedPool, maybe.Value(s.PoolTokens))
		}
	}
}
