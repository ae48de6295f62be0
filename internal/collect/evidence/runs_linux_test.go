package evidence

import (
	"os"
	"strconv"
	"testing"

	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func TestSegfaultOfAThreadNamesItsProcess(t *testing.T) {
	threads, err := os.ReadDir("/proc/self/task")
	lab.Check(t, err)
	g := New(Options{})
	g.updateRuns(t.Context(), []Server{{Key: "s", Processes: []sample.Process{{PID: os.Getpid()}}}})
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		lab.Check(t, err)
		a := g.annotate(sample.Account{By: sample.Segfault, PID: id, Process: "cuda-EvtHandlr"}, g.bootID)
		if a.PID != os.Getpid() || !g.mayBeAServers(a) {
			t.Errorf("the thread %d of %d gave %+v", id, os.Getpid(), a)
		}
	}
}
