// Package tuning tests load tests, flag sweeps, tools and reports, through the binary.
package tuning

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/test/lab"
)

// bench runs `bench --json` with flags split at spaces, and then more that are not.
func bench(t *testing.T, u *lab.User, code int, flags string, more ...string) record.Run {
	t.Helper()
	return lab.Decode[record.Run](t, u.Run(t, append(strings.Fields("bench --json --interval 250ms "+flags), more...)...), code)
}

// write makes a file that can also be run.
func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	// A process that another test forks meanwhile would hold the file open, and then it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	lab.Check(t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

func TestLoadTotalsEqualTheServersCounters(t *testing.T) {
	t.Parallel()
	lab.EachLlama(t, func(t *testing.T, r lab.Release) {
		s := lab.StartLlama(t, lab.Options{Release: r, Args: []string{"--metrics", "-np", "2", "-c", "4096"}})
		run := bench(t, lab.NewUser(t), 0, s.URL+" --preset load --users 3 --requests 9 --gen-tokens 24 --slo ttft_p90=5m")
		_, page := s.Get(t, "/metrics")
		counter := func(name string) int64 {
			n, err := strconv.ParseInt(regexp.MustCompile(`(?m)^llamacpp:` + name + ` (\d+)`).FindStringSubmatch(page)[1], 10, 64)
			lab.Check(t, err)
			return n
		}
		sum, warm := run.Steps[0].Summary, run.Setups[0].WarmUp
		if sum.Requests != 9 || sum.Cut != 9 || *sum.GenTokens != 9*24 || counter("tokens_predicted_total") != *sum.GenTokens+warm.GenTokens ||
			counter("prompt_tokens_total") != *sum.PromptTokens+warm.PromptTokens {
			t.Errorf("%s with a warm-up of %s, against\n%s", lab.JSON(sum), lab.JSON(warm), page)
		}
	})
}

func TestADatasetIsFilteredByTheServersCountAndNeverKept(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	for i := range 20 {
		fmt.Fprintf(&file, "Confidential%s\r\n", strings.Repeat(" question", 1+2*i))
	}
	s, u := lab.StartLlama(t, lab.Options{Args: []string{"-c", "4096"}}), lab.NewUser(t)
	run := bench(t, u, 3, s.URL+" --rate 50 --requests 20 --gen-tokens 8 --max-context 128 --slo decode_p50=1e9 --dataset", write(t, "a.txt", file.String()))
	for _, r := range run.Steps[0].Requests {
		if *r.PromptTokens > 120 {
			t.Errorf("a prompt of %d tokens was sent", *r.PromptTokens)
		}
	}
	if d := run.Dataset; d.Used < 3 || len(d.LeftOut) != 1 || d.Used+d.LeftOut[0].Entries != 20 || strings.Contains(lab.JSON(run), "Confidential") {
		t.Errorf("%s", lab.JSON(run))
	}
	if line := u.Run(t, "report", "last", "--format", "status").Stdout; !strings.Contains(line, "SLO missed: decode_p50") {
		t.Errorf("status: %s", line)
	}
}

func TestALoadLeavesRoomInASharedPool(t *testing.T) {
	t.Parallel()
	s := lab.StartLlama(t, lab.Options{Args: []string{"-c", "512"}})
	run := bench(t, lab.NewUser(t), 1, s.URL+" --users 4 --requests 4 --gen-tokens 200")
	if step := run.Steps[0]; len(step.Requests) != 0 || step.Skipped == nil || !strings.Contains(*step.Skipped, "--exclusive") {
		t.Errorf("%s", lab.JSON(step))
	}
}

func TestABrokenDatasetSendsNothing(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	url := lab.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked.Add(1) }))
	result := lab.NewUser(t).Run(t, "bench", url, "--preset", "load", "--dataset", write(t, "a.jsonl", "{\"prompt\": \"a\"}\n{\"prompt\": }\n"))
	if result.Code != 2 || !strings.Contains(result.Stderr, "a.jsonl: line 2: not valid JSON") || asked.Load() != 0 {
		t.Errorf("%+v after %d requests", result, asked.Load())
	}
}
