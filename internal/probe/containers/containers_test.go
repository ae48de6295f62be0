package containers

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/probe/logs"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestHosts(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"DOCKER_HOST", "CONTAINER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", root+"/home")
	t.Setenv("XDG_RUNTIME_DIR", root+"/user")
	check := func(step string, want ...string) {
		t.Helper()
		var got []string
		for _, h := range Hosts(root) {
			got = append(got, strings.ReplaceAll(h.Address, root, ""))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q", step, got)
		}
	}
	check("no daemon")

	write(t, root+"/user/docker.sock", "")
	write(t, root+"/user/podman/podman.sock", "")
	if err := errors.Join(os.MkdirAll(root+"/var/run", 0o700), os.Symlink(root+"/user/docker.sock", root+"/var/run/docker.sock")); err != nil {
		t.Fatal(err)
	}
	check("rootless, with a link", "unix:///var/run/docker.sock", "unix:///user/podman/podman.sock")

	write(t, root+"/home/.docker/config.json", `{"auths": {}, "currentContext": "colima"}`)
	write(t, fmt.Sprintf("%s/home/.docker/contexts/meta/%x/meta.json", root, sha256.Sum256([]byte("colima"))),
		`{"Name":"colima","Metadata":{},"Endpoints":{"docker":{"Host":"unix://`+root+`/user/docker.sock","SkipTLSVerify":false}}}`)
	check("a context", "unix:///user/docker.sock", "unix:///user/podman/podman.sock")

	t.Setenv("DOCKER_CONTEXT", "missing")
	if _, err := Open(Hosts(root)[0]); err == nil || !strings.Contains(err.Error(), "docker context use") {
		t.Errorf("a missing context: %v", err)
	}
	t.Setenv("DOCKER_HOST", "ssh://me@box")
	check("the environment", "ssh://me@box")
	if _, err := Open(Hosts(root)[0]); err == nil || !strings.Contains(err.Error(), "llmtop ssh://") {
		t.Errorf("ssh: %v", err)
	}
}

func frame(stream byte, size int, text string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{stream, 0, 0, 0}, uint32(size)), text...)
}

func TestFramesOfTwoStreamsAndOfAnySize(t *testing.T) {
	var got []string
	_ = unframe(bytes.NewReader(slices.Concat(frame(1, 2, "ou"), frame(2, 4, "err\n"), frame(1, 2, "t\n"), frame(1, 1<<31-1, "cut"))),
		false, func(line string) { got = append(got, line) })
	if want := []string{"err", "out", "cut"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzUnframe(f *testing.F) {
	f.Add(frame(2, 4, "err\n"), false)
	f.Add(bytes.Repeat([]byte{0xff}, 5000), true)
	f.Fuzz(func(t *testing.T, stream []byte, raw bool) {
		_ = unframe(bytes.NewReader(stream), raw, func(line string) {
			if len(line) > logs.MaxLine || strings.Contains(line, "\n") {
				t.Errorf("got %q", line)
			}
		})
	})
}
