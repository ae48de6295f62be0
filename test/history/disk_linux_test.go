package history

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"llmtop/test/lab"
)

func TestFullDiskNeverStopsTheMonitor(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := lab.NewUser(t)
	lab.Check(t, os.MkdirAll(u.StateDir, 0o700))
	lab.Check(t, syscall.Mount("tmpfs", u.StateDir, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { _ = syscall.Unmount(u.StateDir, syscall.MNT_DETACH) })
	if os.WriteFile(u.StateDir+"/filler", make([]byte, 1<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}
	l, metrics := serve(t, u, lab.Serve(t, lab.MockLlama("m")))
	lab.Until(t, "the warning", func() bool { return strings.Contains(l.Stderr(), "no space left") })
	moves(t, metrics)
	if page := metrics(); !strings.Contains(page, `llmtop_source_up{source="history"} 0`) {
		t.Errorf("the metrics do not tell of it:\n%s", page)
	}
	lab.Check(t, os.Remove(u.StateDir+"/filler"))
	freed := time.Now()
	moves(t, metrics)
	l.Stop(t, syscall.SIGTERM)
	all := replayed(t, u)
	if last := all[len(all)-1]; last.Time.Before(freed) || *last.Servers[0].Model != "m" {
		t.Errorf("after room was made, the history ends with %+v", last)
	}
}
