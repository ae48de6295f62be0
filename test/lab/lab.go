// Package lab gives tests real inference servers, a model for them to run, a
// client that counts tokens, and the llmtop binary.
//
// The servers live in $LLMTOP_LAB, where `make lab` installs them. A test that
// needs a missing one is skipped, or fails if LLMTOP_LAB_REQUIRED=1.
// LLMTOP_LAB_ONLY, a list such as "llama-9222,ollama-0.24.0", narrows the
// releases that tests loop over.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Root returns the lab's folder, which it creates if need be.
func Root() (string, error) {
	dir := os.Getenv("LLMTOP_LAB")
	if dir == "" {
		dir = fmt.Sprintf("/var/tmp/llmtop-lab-%d", os.Getuid())
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	// Servers that run under other uids read it too.
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Anyone can make a folder in /var/tmp, and tests run the programs in this one.
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() || info.Mode()&0o002 != 0 {
		return "", fmt.Errorf("%s is not a folder that you own and others cannot write: set LLMTOP_LAB to one that is", dir)
	}
	return dir, nil
}

// Dir is Root for a test.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := Root()
	Check(t, err)
	return dir
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Skip ends a test that lacks something which CI provides; there it fails.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("LLMTOP_LAB_REQUIRED") == "1" {
		t.Fatalf("LLMTOP_LAB_REQUIRED=1, but "+format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of an installed program, or skips the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Skip(t, "%s is not installed", name)
	return ""
}

// NeedRoot skips a test that only root can run.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Getuid() != 0 || os.Getenv(isolatedVariable) == asUser {
		Skip(t, "this test needs root")
	}
}

// TempDir returns a folder with a short path, as sockets need, that every user
// can read. It belongs to uid, or to the test's own user if that is zero.
func TempDir(t testing.TB, uid int) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "llmtop-") //nolint:usetesting // t.TempDir is private, and its path is long
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	Check(t, os.Chmod(dir, 0o755))
	if uid != 0 {
		NeedRoot(t)
		Check(t, os.Chown(dir, uid, uid))
	}
	return dir
}

// locked runs do while no other process holds the lock of that path.
func locked(path string, do func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return do()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
