package tuning

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/test/lab"
)

// flagSweep launches the newest llama-server with these flags of its own, and those of llmtop.
func flagSweep(t testing.TB, model lab.Model, serverFlags, flags string) record.Run {
	launch := fmt.Sprintf("%s -m %s -c 2048 --port {port} %s", lab.NewestLlama.Path(t), model.Path(t), serverFlags)
	// The budget keeps it within the lab's patience.
	args := append(strings.Fields("bench --json --budget 90s "+flags), "--launch", launch)
	return lab.Decode[record.Run](t, lab.NewUser(t).Run(t, args...), 0)
}

// BenchmarkSweepOverAliases counts false winners. They come by chance now and then, so it is no test.
func BenchmarkSweepOverAliases(b *testing.B) {
	winners := 0
	for b.Loop() {
		run := flagSweep(b, lab.Tiny, "-t 1 --alias {a}", "--vary a=one,two,three --gen-tokens 64")
		b.Log(run.Verdict.Message)
		if run.Winner != nil {
			winners++
		}
	}
	b.ReportMetric(float64(winners), "false-winners")
}

// BenchmarkSweepOverThreads needs two idle cores, on which two threads beat one.
func BenchmarkSweepOverThreads(b *testing.B) {
	right := 0
	for b.Loop() {
		run := flagSweep(b, lab.Small, "-t {t}", "--vary t=1,2 --prompt-tokens 64 --gen-tokens 32")
		b.Log(run.Verdict.Message)
		if maybe.Value(run.Winner) == "t=2" {
			right++
		}
	}
	b.ReportMetric(float64(right)/float64(b.N), "right-winners/op")
}

func TestACommandsSettingsRunInTurnsUntilOneWins(t *testing.T) {
	t.Parallel()
	u, order := lab.NewUser(t), write(t, "order", "")
	script := write(t, "engine", `printf %s $1 >> `+order+`; echo "{\"decode_tok_s\": $2}"`)
	run := bench(t, u, 0, "--vary v=4,5 --command", "sh "+script+" {v} {v}0")
	if got := fmt.Sprint(pids(order)); maybe.Value(run.Winner) != "v=5" || got != "[455454]" || len(run.Steps) != 2 {
		t.Errorf("ran %s: %s", got, lab.JSON(run.Outline()))
	}
	run = bench(t, u, 0, "--vary v=4,5 --command", "sh "+script+" {v} 40")
	if line := u.Run(t, "report", run.ID, "--format", "status").Stdout; run.Winner != nil || !strings.Contains(line, "no difference shown") {
		t.Errorf("%s%s", line, lab.JSON(run.Outline()))
	}
}

func TestTheUnifiedBinarysBenchRanksItsSettingsInRounds(t *testing.T) {
	t.Parallel()
	// No package has that binary yet. It runs the same code under a subcommand.
	unified := write(t, "llama", fmt.Sprintf("#!/bin/sh\nsub=$1; shift\nexec %s/llama-$sub \"$@\"\n", filepath.Dir(lab.NewestLlama.Path(t))))
	args := append([]string{"bench", "--json", "--tool", unified + " bench"}, strings.Fields("--rounds 2 --model "+lab.Tiny.Path(t)+" -- -t 1 -p 16 -n 4 -r 2 -ub 8,16")...)
	run := lab.Decode[record.Run](t, lab.NewUser(t).Run(t, args...), 0)
	if len(run.Steps) != 2 || run.Steps[0].Variant != "n_ubatch=8" || run.Steps[0].Summary.Requests != 4 || run.Ranking[1].ScoreInterval == nil {
		t.Errorf("%s", lab.JSON(run.Outline()))
	}
}
