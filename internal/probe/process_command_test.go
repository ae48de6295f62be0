package probe

import (
	"os"
	"sync/atomic"
	"testing"
	"time"
)

func TestCommandLineThatCannotBeReadHoldsUpNoScan(t *testing.T) {
	unlocked := make(chan struct{})
	var reads atomic.Int64
	table := NewTable(nil)
	table.commands.read = func(pid int) command {
		if pid != os.Getpid() {
			return command{}
		}
		reads.Add(1)
		<-unlocked
		return command{args: []string{"server"}}
	}
	for range 3 {
		table.Scan()
	}
	if _, listed := table.Get(os.Getpid()); !listed || len(table.Kept()) != 0 || reads.Load() > 1 {
		t.Fatalf("listed: %v, kept: %v, read %d times", listed, table.Kept(), reads.Load())
	}
	close(unlocked)
	for deadline := time.Now().Add(time.Minute); len(table.Kept()) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the late answer was never taken")
		}
		table.Scan()
	}
}
