package evidence

import (
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"llmtop/internal/engines/all"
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

func TestEngineOfAQuadlet(t *testing.T) {
	g := New(Options{Engines: all.Engines()})
	for command, want := range map[string]string{
		"/usr/bin/podman run --name ai -d -v models:/root/.ollama docker.io/ollama/ollama:latest":          "ollama",
		"/usr/bin/podman run --name ai -d localhost/base /opt/bin/llama-server -m /m.gguf":                 "llama-server",
		"/usr/bin/podman run --name ollama-ui -v ollama:/ollama --env URL=http://ollama ghcr.io/some/chat": "",
		"/usr/bin/backup ollama/ollama": "",
		"":                              "",
	} {
		if got := g.engineInContainer(strings.Fields(command)); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
