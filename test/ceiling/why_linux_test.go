package ceiling

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"llmtop/internal/fit"
	"llmtop/internal/monitor/ceiling"
	"llmtop/test/lab"
)

func explain(t *testing.T, args ...string) fit.Explanation {
	t.Helper()
	result := lab.NewUser(t).Run(t, append([]string{"why", "--json", "--interval", "500ms"}, args...)...)
	var x fit.Explanation
	err := json.Unmarshal([]byte(result.Stdout), &x)
	if err != nil || result.Code != 0 || x.TokenMs == nil {
		t.Fatalf("%v: %+v", err, result)
	}
	t.Log(x.Text())
	var sum float64
	for _, cost := range x.Costs {
		sum += cost.Ms
	}
	if !lab.Within(sum, *x.TokenMs, 0.03) {
		t.Errorf("the costs add up to %.2f ms, of %.2f", sum, *x.TokenMs)
	}
	return x
}

func costOf(x fit.Explanation, cause ceiling.Cause) ceiling.Cost {
	for _, cost := range x.Costs {
		if cost.Cause == cause {
			return cost
		}
	}
	return ceiling.Cost{}
}

func TestWhyNamesAStarvedCPU(t *testing.T) {
	t.Parallel()
	var allowed unix.CPUSet
	lab.Check(t, unix.SchedGetaffinity(0, &allowed))
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	pinned := []string{lab.Program(t, "taskset"), "-c", fmt.Sprint(core)}
	server := lab.StartLlama(t, lab.Options{Model: lab.Small, Args: []string{"-c", "4096"}})
	var one unix.CPUSet
	one.Set(core)
	lab.Check(t, unix.SchedSetaffinity(server.PID, &one))
	server.Generate(t, lab.Request{Tokens: 4000}).WaitFor(t, 2)
	for range 2 {
		lab.Start(t, lab.Command{Args: append(pinned[:3:3], "sh", "-c", "while :; do :; done"), Nice: true})
	}
	// With two others on its core, it waits for two thirds of the time.
	if first := explain(t, server.URL).Costs[0]; first.Cause != ceiling.CPUWait || first.Share < 0.5 {
		t.Errorf("the largest cost is %+v", first)
	}
}

func TestWhyNamesADeepContext(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"-c", "32768", "-np", "1"}})
	server.Generate(t, lab.Request{Prompt: lab.Prompt(4000, 1), Tokens: 28000}).WaitFor(t, 2)
	x := explain(t, server.URL)
	cache := costOf(x, ceiling.KVCache)
	if cache.Ms < 2*costOf(x, ceiling.RAMWeights).Ms || *x.Depth < 4000 || !strings.Contains(cache.Fix, "shorter") {
		t.Errorf("%+v", x)
	}
}

func TestWhyNamesASpill(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	server := onLavapipe(t, lab.Model{Width: 256, Layers: 6}, "-ngl", "1", "-fa", "off", "-c", "4096")
	server.WaitReady(t)
	server.Generate(t, lab.Request{Tokens: 4000}).WaitFor(t, 2)
	x := explain(t, server.URL)
	spill := costOf(x, ceiling.RAMWeights)
	// Six layers of 0.764 MiB are in RAM, and the output's 0.433 MiB on the GPU, whose shaders for a whole layer take long to compile.
	if !strings.Contains(spill.Fix, "91% of the weights have spilled") || spill.Ms <= costOf(x, ceiling.GPUWeights).Ms {
		t.Errorf("%+v", x)
	}
}

func TestWhyWithNothingToExplain(t *testing.T) {
	t.Parallel()
	result := lab.NewUser(t).Run(t, "why", "unix://"+filepath.Join(t.TempDir(), "none.sock"))
	if result.Code != 1 || result.Stdout != "" || result.Stderr == "" {
		t.Errorf("%+v", result)
	}
}
