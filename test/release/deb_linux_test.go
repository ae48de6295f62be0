//go:build release

package release_test

import (
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"llmtop/test/lab"
)

// throwawayRoot is this machine's root with a layer in memory that takes every change.
func throwawayRoot(t *testing.T) string {
	lab.NeedRoot(t)
	mount := func(source, target, kind string, flags uintptr, options string) {
		lab.Check(t, syscall.Mount(source, target, kind, flags, options))
		t.Cleanup(func() { lab.Check(t, syscall.Unmount(target, syscall.MNT_DETACH)) })
	}
	dir := t.TempDir()
	mount("tmpfs", dir, "tmpfs", 0, "")
	for _, name := range []string{"/changes", "/work", "/root"} {
		lab.Check(t, os.Mkdir(dir+name, 0o755))
	}
	root := dir + "/root"
	mount("overlay", root, "overlay", 0, "lowerdir=/,upperdir="+dir+"/changes,workdir="+dir+"/work")
	mount("proc", root+"/proc", "proc", 0, "")
	mount("tmpfs", root+"/dev", "tmpfs", 0, "")
	lab.Check(t, os.WriteFile(root+"/dev/null", nil, 0o600))
	mount("/dev/null", root+"/dev/null", "", syscall.MS_BIND, "")
	return root
}

func TestDebInstallsFindsAServerAndGoes(t *testing.T) {
	if !lab.Isolated(t) {
		return
	}
	lab.Program(t, "dpkg")
	root := throwawayRoot(t)
	inside := func(args ...string) string {
		t.Helper()
		return run(t, "/", append([]string{"chroot", root, "env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}, args...)...)
	}
	run(t, "/", "cp", shipped(t, "linux_"+runtime.GOARCH+".deb"), root+"/llmtop.deb")
	// Images for containers tell dpkg to leave manuals out.
	inside("dpkg", "--path-include=*", "--no-triggers", "--install", "/llmtop.deb")
	if changed := inside("dpkg", "--verify", "llmtop"); changed != "" {
		t.Errorf("dpkg --verify: %s", changed)
	}
	files := []string{
		"bin/llmtop", "lib/systemd/user/llmtop.service", "share/man/man1/llmtop.1", "share/doc/llmtop/reference/figures.md", "share/llmtop/alerts.yml",
		"share/bash-completion/completions/llmtop", "share/zsh/vendor-completions/_llmtop", "share/fish/vendor_completions.d/llmtop.fish",
	}
	for _, file := range files {
		if info, err := os.Stat(root + "/usr/" + file); err != nil || info.Mode()&0o026 != 0o004 {
			t.Errorf("%s is not there for all to read and root alone to write: %v", file, err)
		}
	}
	if said := inside("llmtop", "--version"); strings.Contains(said, "dev") {
		t.Errorf("it has no version: %s", said)
	}
	server := busyServer(t)
	if said := inside("llmtop", "watch", "--json", "--count", "3"); !strings.Contains(said, server.URL) || !strings.Contains(said, `"state":"busy"`) {
		t.Errorf("it did not see the work:\n%s", said)
	}
	inside("dpkg", "--no-triggers", "--purge", "llmtop")
	for _, file := range files {
		if _, err := os.Stat(root + "/usr/" + file); err == nil {
			t.Errorf("%s outlasts the package", file)
		}
	}
}
