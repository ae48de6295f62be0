package gguf

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"llmtop/internal/probe/sysfile"
)

// On a slow disk, a page fault would stop the screen and the polls.
func TestHeaderComesFromDiskByReadsAndNotByPageFaults(t *testing.T) {
	const header = 2 << 20
	path := filepath.Join(t.TempDir(), "m.gguf")
	model{`{"general.architecture": "llama", "llama.block_count": 1, "note": "` + strings.Repeat("x", header) + `"}`,
		append(blocks(0, 1, attention...), embedding)}.write(t, path)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	read := func() int64 {
		n, ok := sysfile.Field(sysfile.Read(make([]byte, 512), "/proc/thread-self/io"), "rchar:")
		if !ok {
			t.Skip("this kernel does not count what a thread reads")
		}
		return n
	}
	before := read()
	if shape, n := Read(path), read()-before; shape.Problem != "" || n < header {
		t.Errorf("%d bytes were read, for %+v", n, shape)
	}
}
