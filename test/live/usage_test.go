package live

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// once is the first snapshot that `watch --json` prints.
func once(t *testing.T, user *lab.User, args ...string) monitor.Snapshot {
	t.Helper()
	return user.Watch(t, append([]string{"--count", "1", "--interval", "250ms"}, args...)...).Next(t)
}

func TestFirstSnapshotHasEveryKeyAndARate(t *testing.T) {
	t.Parallel()
	down := fmt.Sprint(lab.FreePort(t))
	result := lab.NewUser(t).Run(t, "watch", "--json", "--count", "2", lab.Serve(t, lab.MockLlama("m")), down)
	lines := strings.Split(strings.TrimSpace(result.Stdout), "\n")
	if result.Code != 0 || result.Stderr != "" || len(lines) != 2 {
		t.Fatalf("a server that is down is no failure, and two lines were asked for: %+v", result)
	}
	var first struct{ Servers []map[string]json.RawMessage }
	lab.Check(t, json.Unmarshal([]byte(lines[0]), &first))
	for _, entry := range first.Servers {
		for key := range strings.FieldsSeq(`id name host url engine version container state model decode_tok_s prompt_tok_s
			generated_tokens prompt_tokens slots_busy slots_total queued memory_bytes memory_limit_bytes gpu_memory_bytes
			ceiling_tok_s ceiling_used ceiling_source verdict estimated notes`) {
			if entry[key] == nil {
				t.Errorf("%s lacks the key %s", entry["name"], key)
			}
		}
	}
	if busy, dead := string(first.Servers[0]["decode_tok_s"]), string(first.Servers[1]["decode_tok_s"]); busy == "null" || busy == "0" || dead != "null" {
		t.Errorf("a busy server is at %s tok/s, and one that is down at %s", busy, dead)
	}
}

func TestWithoutATerminalOneTableIsPrinted(t *testing.T) {
	t.Parallel()
	result := lab.NewUser(t).Run(t, lab.Serve(t, lab.MockLlama("some-model")))
	if result.Code != 0 || strings.Count(result.Stdout, "some-model") != 1 || !strings.Contains(result.Stdout, "busy") || strings.Contains(result.Stdout, "\x1b") {
		t.Errorf("%+v", result)
	}
}

func TestEverySpellingOfATargetIsTheSameServer(t *testing.T) {
	t.Parallel()
	url := lab.Serve(t, lab.MockLlama("m"))
	port := url[strings.LastIndex(url, ":")+1:]
	for _, target := range []string{port, ":" + port, "127.0.0.1:" + port, url + "/", url + "/v1", url + "/v1/"} {
		if s := only(t, once(t, lab.NewUser(t), target)); value(s.URL) != url {
			t.Errorf("%s is taken for %q, want %q", target, value(s.URL), url)
		}
	}
}

func TestInterruptExitsWith130(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		w := lab.NewUser(t).Watch(t, lab.Serve(t, lab.Hang))
		w.Next(t)
		if result := w.Stop(t, signal); result.Code != 130 || !strings.HasSuffix(result.Stdout, "}\n") {
			t.Errorf("%v: exit code %d, or a line was cut", signal, result.Code)
		}
	}
}

func checkBadUsage(t *testing.T, what string, result lab.Result, names string) {
	t.Helper()
	if result.Code != 2 || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 || strings.Contains(result.Stderr, "\x1b") ||
		!strings.HasPrefix(result.Stderr, "llmtop: ") || !strings.Contains(result.Stderr, names) {
		t.Errorf("%s: want exit code 2 and one line that names %q, got %+v", what, names, result)
	}
}

func TestMalformedCommandLineGetsOneLineAndExit2(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args  []string
		names string
	}{
		{[]string{"99999"}, "99999"},
		{[]string{"0"}, "0"},
		{[]string{"127.0.0.1:http0"}, "http0"},
		{[]string{"ftp://127.0.0.1:1"}, "ftp"},
		{[]string{"http://"}, "http://"},
		{[]string{"[::1"}, "[::1"},
		{[]string{"unix://"}, "unix://"},
		{[]string{""}, "target"},
		{[]string{"127.0.0.1:1\x1b[2J\n"}, "127.0.0.1"},
		{[]string{"--interval", "0", "1"}, "--interval"},
		{[]string{"--interval", "soon", "1"}, "--interval"},
		{[]string{"--count", "-1", "1"}, "--count"},
		{[]string{"--jason", "1"}, "--jason"},
	} {
		checkBadUsage(t, fmt.Sprintf("%q", c.args), lab.NewUser(t).Run(t, append([]string{"watch", "--count", "1"}, c.args...)...), c.names)
	}
}

func TestMalformedConfigGetsOneLineAndExit2(t *testing.T) {
	t.Parallel()
	const key = "key-90be2f"
	for _, text := range []string{
		"[[server]\n",
		"intervall = \"2s\"\n",
		"interval = 2\n",
		"version = 99\n",
		"[[server]]\nname = \"nowhere\"\n",
		"[[server]]\nurl = \"127.0.0.1:99999\"\n",
		"[[server]]\nurl = \"1\"\napi_key = " + key + "\n",
		"[[server]]\nurl = \"1\"\napi_key = \"" + key + "\n",
		"\x00\x01\xff\xfe",
	} {
		user := lab.NewUser(t)
		user.WriteConfig(t, text)
		result := user.Run(t, "watch", "--count", "1", fmt.Sprint(lab.FreePort(t)))
		checkBadUsage(t, fmt.Sprintf("%q", text), result, "config.toml")
		checkNotShown(t, user, []string{key}, result)
	}
}

func TestConfigSavedOnWindowsWorks(t *testing.T) {
	t.Parallel()
	url := lab.Serve(t, lab.MockLlama("m"))
	text := "# Büro\r\n[[server]]\r\nname = \"büro\"\r\nurl = \"" + url + "\"\r\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	lab.Check(t, err)
	for encoding, saved := range map[string]string{"UTF-8": text, "UTF-8 with a mark": "\ufeff" + text, "UTF-16": wide} {
		user := lab.NewUser(t)
		user.WriteConfig(t, saved)
		if s := only(t, once(t, user, "büro")); s.Name != "büro" || value(s.URL) != url {
			t.Errorf("%s: watches %q at %q", encoding, s.Name, value(s.URL))
		}
	}
}

func TestEachServerGetsItsOwnKeyAndNoOther(t *testing.T) {
	t.Parallel()
	keys := map[string]string{"first": "key-one-3d1f", "second": "key-two-a07c", "open": ""}
	spies := map[string]*spy{}
	var config strings.Builder
	for name, key := range keys {
		spies[name] = newSpy(t, lab.MockLlama("m"))
		fmt.Fprintf(&config, "[[server]]\nname = %q\nurl = %q\napi_key = %q\n", name, spies[name].URL, key)
	}
	user := lab.NewUser(t)
	user.WriteConfig(t, config.String())
	watched := user.Run(t, "watch", "--json", "--count", "1", "first", "second", "open")
	checkNotShown(t, user, []string{keys["first"], keys["second"]}, watched, user.Run(t, "doctor", "first", "second", "open"))
	for name, key := range keys {
		wrong := spies[name].count(func(r *http.Request) bool { return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") != key })
		if wrong > 0 || spies[name].asked("/slots") == 0 {
			t.Errorf("%s: %d requests with another key, %d for /slots", name, wrong, spies[name].asked("/slots"))
		}
	}
}

func TestIntervalFlagBeatsTheConfig(t *testing.T) {
	t.Parallel()
	user := lab.NewUser(t)
	user.WriteConfig(t, `interval = "1h"`)
	if result := user.Run(t, "watch", "--json", "--count", "3", "--interval", "100ms", lab.Serve(t, lab.MockLlama("m"))); strings.Count(result.Stdout, "\n") != 3 {
		t.Errorf("%+v", result)
	}
}

func TestFirstSnapshotDoesNotWaitForALongInterval(t *testing.T) {
	t.Parallel()
	w := lab.NewUser(t).Watch(t, "--interval", "1h", lab.Serve(t, lab.MockLlama("m")), lab.Serve(t, lab.Hang))
	if s := w.Next(t).Servers; value(s[0].Model) != "m" || s[1].State != monitor.Down {
		t.Errorf("%+v", s)
	}
}

func TestServerNamedByAnAddressThatIsNotItsOwnIsDown(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{})
	if s := only(t, once(t, lab.NewUser(t), strings.Replace(server.URL, "127.0.0.1", "127.0.0.2", 1))); s.State != monitor.Down {
		t.Errorf("it is %s", s.State)
	}
}
