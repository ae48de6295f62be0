package evidence

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"llmtop/internal/probe/cgroup"
	"llmtop/internal/sample"
)

func TestFloodOfLimitHitsIsThinnedAndKillsAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Options{})
		notice := g.noticesOf(1, "/llm.scope")
		for range 10_000 {
			notice(cgroup.Notice{Counts: cgroup.Counts{LimitHits: 1}})
			time.Sleep(time.Millisecond)
		}
		notice(cgroup.Notice{Counts: cgroup.Counts{Kills: 2}})
		got := map[sample.Witness]int{}
		for _, a := range g.notices {
			got[a.By]++
		}
		if !maps.Equal(got, map[sample.Witness]int{sample.LimitHit: 20, sample.CgroupNotice: 2}) {
			t.Errorf("10 s of hits and two kills gave %v", got)
		}
	})
}
