package bench

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"llmtop/internal/monitor"
)

func TestARunnerThatIsFoundLateIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := func(flags ...string) monitor.Snapshot {
			return monitor.Snapshot{Servers: []monitor.Server{{ID: "here/1", Model: new("m"), MemoryBytes: new(int64(1)), Flags: flags}}}
		}
		later := make(chan monitor.Snapshot, 1)
		time.AfterFunc(10*time.Second, func() { later <- seen("-b", "64") })
		v := watch(t.Context(), Target{ID: "here/1", Watch: func(context.Context) (monitor.Snapshot, <-chan monitor.Snapshot) { return seen(), later }})
		v.awaitFlags(t.Context(), "m")
		if got := v.entry("m").Flags; len(got) != 2 {
			t.Errorf("it went on with the flags %q", got)
		}
	})
}
