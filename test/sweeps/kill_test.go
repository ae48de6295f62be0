package sweeps

import (
	"slices"
	"strings"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func TestOOMKillIsAResultAndTheNextModelRuns(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	// The small model's KV cache at this context is 256 MiB, and the tiny one's 16.
	client := d.RunOllama(t, "ollama", lab.Ollama24, lab.Limit(280), lab.Small, lab.Tiny)
	u := lab.NewUser(t)
	u.Env = append(u.Env, "DOCKER_HOST="+d.Host)
	flags := "--preset models --context 32768 --gen-tokens 16 --repeat 1 --model " + lab.Small.Name() + "," + lab.Tiny.Name()
	run := lab.Decode[record.Run](t, u.Run(t, arguments(client.URL, flags)...), 1)
	i := slices.IndexFunc(run.Events, func(e monitor.Event) bool { return e.Kind == monitor.OOMKill })
	if i < 0 || *run.Events[i].PostMortem.LimitBytes != 280<<20 || !strings.Contains(*run.Error, "out of memory") ||
		len(run.Steps) != 5 || run.Steps[0].Summary.Failed != 1 || run.Ranking[0].Score == nil || run.Setups[1].Error != nil {
		t.Errorf("got %s", lab.JSON(run.Outline()))
	}
}
