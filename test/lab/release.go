package lab

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Release is one version of a server, and the name of its folder in the lab.
type Release string

// The releases that tests name.
const (
	OldestLlama Release = "llama-5649"
	Llama9222   Release = "llama-9222"
	// NewestLlama is Debian unstable's build, which follows upstream within days.
	NewestLlama Release = "llama-newest"
	// Ollama24 has runners of its own, and Ollama40 runs llama-server.
	Ollama24 Release = "ollama-0.24.0"
	Ollama40 Release = "ollama-0.40.4"
)

var (
	// Releases are all that the lab can install, oldest first.
	Releases = []Release{OldestLlama, "llama-6441", "llama-7327", "llama-8646", Llama9222, NewestLlama, Ollama24, Ollama40}
	// DefaultReleases are those that `make lab` installs.
	DefaultReleases = []Release{OldestLlama, Llama9222, NewestLlama, Ollama24, Ollama40}
)

// IsOllama tells Ollama from llama.cpp.
func (r Release) IsOllama() bool { return strings.HasPrefix(string(r), "ollama-") }

// Version is what follows the engine's name.
func (r Release) Version() string {
	_, version, _ := strings.Cut(string(r), "-")
	return version
}

// The newest build is this one or later.
const newestBuild = 11669

// Build is llama.cpp's build number, or the least that the newest can have; zero for Ollama.
func (r Release) Build() int {
	if r == NewestLlama {
		return newestBuild
	}
	build, _ := strconv.Atoi(r.Version())
	return build
}

func (r Release) server(root string) string {
	if r.IsOllama() {
		return filepath.Join(root, string(r), "bin", "ollama")
	}
	return filepath.Join(root, string(r), "bin", "llama-server")
}

// Path returns the release's server program, or skips the test. Its other
// programs, such as llama-bench, are in the same folder.
func (r Release) Path(t testing.TB) string {
	t.Helper()
	path := r.server(Dir(t))
	if !exists(path) {
		Skip(t, "%s is not installed: run `make lab`, or `make lab-all`", r)
	}
	return path
}

// EachLlama runs a subtest for every installed build of llama-server.
func EachLlama(t *testing.T, test func(*testing.T, Release)) {
	t.Helper()
	Each(t, func(r Release) bool { return !r.IsOllama() }, test)
}

// EachOllama runs a subtest for every installed Ollama.
func EachOllama(t *testing.T, test func(*testing.T, Release)) {
	t.Helper()
	Each(t, Release.IsOllama, test)
}

// Each runs a subtest for every wanted release that is installed. A default
// release that is missing gives a skipped one.
func Each(t *testing.T, wanted func(Release) bool, test func(*testing.T, Release)) {
	t.Helper()
	for _, r := range chosen(t) {
		if wanted(r) {
			t.Run(string(r), func(t *testing.T) {
				r.Path(t)
				test(t, r)
			})
		}
	}
}

// Installed lists the releases for a test that runs them all at once. It skips
// the test if a default one is missing.
func Installed(t testing.TB) []Release {
	t.Helper()
	all := chosen(t)
	for _, r := range all {
		r.Path(t)
	}
	return all
}

func chosen(t testing.TB) (all []Release) {
	t.Helper()
	only := os.Getenv("LLMTOP_LAB_ONLY")
	for _, r := range Releases {
		listed := only == "" || slices.Contains(strings.Split(only, ","), string(r))
		if listed && (slices.Contains(DefaultReleases, r) || exists(r.server(Dir(t)))) {
			all = append(all, r)
		}
	}
	return all
}

// Install puts the release into the lab, unless it is there.
func (r Release) Install(ctx context.Context) error {
	root, err := Root()
	if err != nil || exists(r.server(root)) {
		return err
	}
	dir := filepath.Join(root, string(r))
	fmt.Fprintln(os.Stderr, "installing", dir)
	if err = os.RemoveAll(dir); err != nil {
		return err
	}
	switch {
	case r == Ollama40:
		err = buildOllama(ctx, root, r)
	case r == NewestLlama:
		err = unpackNewestLlama(ctx, dir)
	case r.IsOllama():
		err = Conda(ctx, dir, "ollama="+r.Version()+"=cpu*")
	default:
		err = Conda(ctx, dir, "llama.cpp="+r.Version()+"=cpu*")
	}
	if err != nil {
		return fmt.Errorf("installing %s: %w", r, err)
	}
	return nil
}

// Conda installs packages of conda-forge into a folder of their own.
func Conda(ctx context.Context, dir string, specs ...string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return fmt.Errorf("%w: see https://mamba.readthedocs.io for how to install it", err)
	}
	args := append([]string{"create", "--yes", "--quiet", "--prefix", dir, "--channel", "conda-forge"}, specs...)
	if err := show(exec.CommandContext(ctx, "micromamba", args...)); err != nil {
		_ = os.RemoveAll(dir) // half an installation would pass for a whole one
		return err
	}
	return nil
}

// Ollama from 0.30 is Go alone, and looks for llama.cpp's programs in ../lib/ollama.
func buildOllama(ctx context.Context, root string, r Release) error {
	if err := NewestLlama.Install(ctx); err != nil {
		return err
	}
	lib := filepath.Join(root, string(r), "lib", "ollama")
	if err := os.MkdirAll(lib, 0o755); err != nil {
		return err
	}
	programs, err := filepath.Glob(filepath.Join(root, string(NewestLlama), "bin", "*"))
	if err != nil {
		return err
	}
	for _, program := range programs {
		if err := os.Symlink(program, filepath.Join(lib, filepath.Base(program))); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(ctx, "go", "install", "github.com/ollama/ollama@v"+r.Version())
	cmd.Env = append(os.Environ(), "GOBIN="+filepath.Dir(r.server(root)))
	return show(cmd)
}

//go:embed newest-llama.sh
var newestLlamaScript string

func unpackNewestLlama(ctx context.Context, dir string) error {
	err := show(exec.CommandContext(ctx, "bash", "-c", newestLlamaScript, "newest-llama", dir))
	if err != nil {
		_ = os.RemoveAll(dir) // half an installation would pass for a whole one
	}
	return err
}

func show(cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	return cmd.Run()
}
