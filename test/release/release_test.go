//go:build release

// Package release_test proves what is shipped: the files in dist/, and a long
// run under faults. It is too slow for every change; see docs/testing.md.
package release_test

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
	"llmtop/test/standin"
)

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// shipped finds one file of the release, and checks it against the checksums.
func shipped(t *testing.T, ending string) string {
	t.Helper()
	dist, err := filepath.Abs("../../dist")
	lab.Check(t, err)
	found, _ := filepath.Glob(dist + "/llmtop_*_" + ending)
	if len(found) != 1 {
		t.Fatalf("want one file ending in %s, found %q: run make release", ending, found)
	}
	data, err := os.ReadFile(found[0])
	lab.Check(t, err)
	sums, err := os.ReadFile(dist + "/checksums.txt")
	lab.Check(t, err)
	if !strings.Contains(string(sums), fmt.Sprintf("%x  %s", sha256.Sum256(data), filepath.Base(found[0]))) {
		t.Errorf("checksums.txt does not match %s", found[0])
	}
	return found[0]
}

func busyServer(t *testing.T) *lab.Server {
	t.Helper()
	s := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s.Generate(t, lab.Request{Tokens: 20000}).WaitFor(t, 1)
	return s
}

func TestEveryBinaryIsUnder25MB(t *testing.T) {
	for _, target := range []string{"linux_amd64", "linux_arm64", "linux_amd64_static", "linux_arm64_static", "darwin_amd64", "darwin_arm64"} {
		dir := t.TempDir()
		run(t, dir, "tar", "xf", shipped(t, target+".tar.gz"), "llmtop")
		info, err := os.Stat(dir + "/llmtop")
		lab.Check(t, err)
		if t.Logf("%s: %.1f MB", target, float64(info.Size())/1e6); info.Size() > 25e6 {
			t.Errorf("%s is too large", target)
		}
	}
	shipped(t, "linux_amd64.rpm")
}

func TestStaticArchiveWatchesFromAnEmptyContainer(t *testing.T) {
	if !lab.Isolated(t) {
		return
	}
	docker := lab.StartDocker(t)
	docker.Do(t, "import", shipped(t, "linux_"+runtime.GOARCH+"_static.tar.gz"), "bare")
	said := docker.Do(t, "run", "--rm", "--network", "host", "bare", "/llmtop", "watch", "--json", "--count", "3", busyServer(t).URL)
	if !strings.Contains(said, `"state":"busy"`) {
		t.Errorf("it did not see the work:\n%s", said)
	}
}

func TestStaticBuildSaysWhatItCannotDo(t *testing.T) {
	if !lab.Isolated(t) {
		return
	}
	u := lab.NewUser(t)
	run(t, u.Home, "tar", "xf", shipped(t, "linux_"+runtime.GOARCH+"_static.tar.gz"), "llmtop")
	u.Binary = u.Home + "/llmtop"
	u.Env = append(u.Env, standin.Env(t, []string{standin.Driver})...)
	file, err := elf.Open(u.Binary)
	lab.Check(t, err)
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Error("it needs a loader")
	}
	if result := u.Run(t, "bandwidth", "--device", "0"); result.Code != 1 || !strings.Contains(result.Stderr, "static build") {
		t.Errorf("%+v", result)
	}
}

func TestCloneWatchesAServer(t *testing.T) {
	source, err := filepath.Abs("../..")
	lab.Check(t, err)
	clone := t.TempDir()
	run(t, clone, "git", "clone", "file://"+source, ".")
	run(t, clone, "make", "build")
	user := lab.NewUser(t)
	user.Binary = clone + "/llmtop"
	user.Watch(t, busyServer(t).URL).UntilServer(t, "a speed", func(e monitor.Server) bool { return e.DecodeTokS != nil && *e.DecodeTokS > 0 })
}
