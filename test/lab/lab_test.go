package lab_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/test/lab"
)

func TestClientCountsEveryTokenOfEveryRelease(t *testing.T) {
	lab.Each(t, func(lab.Release) bool { return true }, func(t *testing.T, r lab.Release) {
		var server *lab.Server
		if r.IsOllama() {
			server = lab.StartOllama(t, lab.Options{Release: r})
			server.Create(t, "tiny", lab.Tiny)
		} else {
			server = lab.StartLlama(t, lab.Options{Release: r})
		}
		for _, whole := range []bool{false, true} {
			if got := server.Generate(t, lab.Request{Tokens: 150, Whole: whole}).Wait(t); got != 150 {
				t.Errorf("counted %d tokens of 150 (whole: %v)", got, whole)
			}
		}
	})
}

func TestPromptHasTheTokensAskedFor(t *testing.T) {
	_, body := lab.StartLlama(t, lab.Options{}).Post(t, "/tokenize", `{"content":"`+lab.Prompt(300, 1)+`"}`)
	var reply struct{ Tokens []int }
	lab.Check(t, json.Unmarshal([]byte(body), &reply))
	if len(reply.Tokens) != 300 {
		t.Errorf("the server makes %d tokens of it, want 300", len(reply.Tokens))
	}
}

func TestLabThatOthersCanWriteIsRefused(t *testing.T) {
	dir := t.TempDir()
	lab.Check(t, os.Chmod(dir, 0o777))
	t.Setenv("LLMTOP_LAB", dir)
	if _, err := lab.Root(); err == nil || !strings.Contains(err.Error(), "LLMTOP_LAB") {
		t.Errorf("got %v, want an error that names the way out", err)
	}
}

func TestIsolatedTestSeesOnlyItsOwnProcesses(t *testing.T) {
	if !lab.Isolated(t) {
		return
	}
	server := lab.StartLlama(t, lab.Options{Port: 8080})
	server.Restart(t)
	processes, err := filepath.Glob("/proc/[0-9]*")
	lab.Check(t, err)
	if len(processes) != 3 {
		t.Errorf("sees %v, want a shell, the test and its server", processes)
	}
}

func TestOllamaRunsUnderAnotherUID(t *testing.T) {
	server := lab.StartOllama(t, lab.Options{UID: 61001})
	server.Create(t, "tiny", lab.Tiny)
	server.Generate(t, lab.Request{Tokens: 5}).Wait(t)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Children()[0]))
	lab.Check(t, err)
	if !strings.Contains(string(status), "Uid:\t61001") {
		t.Errorf("its runner has another uid:\n%s", status)
	}
}
