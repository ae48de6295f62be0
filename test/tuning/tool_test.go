package tuning

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"llmtop/test/lab"
)

func TestLlamaBenchsFiguresAreCarriedOverInOneStep(t *testing.T) {
	t.Parallel()
	lab.EachLlama(t, func(t *testing.T, r lab.Release) {
		copied := write(t, "output", "")
		tool := write(t, "llama-bench", fmt.Sprintf("#!/bin/sh\n%s/llama-bench \"$@\" | tee %s\n", filepath.Dir(r.Path(t)), copied))
		run := bench(t, lab.NewUser(t), 0, "--tool "+tool+" --model "+lab.Tiny.Path(t)+" --repeat 3 -- -t 1 -p 32 -n 8")
		file, err := os.Open(copied)
		lab.Check(t, err)
		defer file.Close()
		var prompt, reply struct {
			Mean    float64   `json:"avg_ts"`
			Samples []float64 `json:"samples_ts"`
			Commit  string    `json:"build_commit"`
		}
		lines := json.NewDecoder(file)
		lab.Check(t, lines.Decode(&prompt))
		lab.Check(t, lines.Decode(&reply))
		step := run.Steps[0]
		if len(run.Steps) != 1 || *step.PromptTokens != 32 || step.GenTokens != 8 || len(step.Requests) != 3 || len(run.Limitations) == 0 ||
			*step.Summary.PromptTokS.Mean != prompt.Mean || *step.Summary.DecodeTokS.Mean != reply.Mean || !strings.HasSuffix(*run.Setups[0].Version, reply.Commit) {
			t.Fatalf("%s\nfrom %+v and %+v", lab.JSON(run), prompt, reply)
		}
		for i, request := range step.Requests {
			if *request.PromptTokS != prompt.Samples[i] || *request.DecodeTokS != reply.Samples[i] {
				t.Errorf("sample %d is %s", i, lab.JSON(request))
			}
		}
	})
}

func TestLlamaCLIStandsInForLlamaBench(t *testing.T) {
	t.Parallel()
	lab.EachLlama(t, func(t *testing.T, r lab.Release) {
		copied, u := write(t, "output", ""), lab.NewUser(t)
		tool := write(t, "llama-cli", fmt.Sprintf("#!/bin/sh\n%s/llama-cli \"$@\" 2>&1 | %s -a %s\n", filepath.Dir(r.Path(t)), lab.Program(t, "tee"), copied))
		u.Env = append(u.Env, "PATH="+filepath.Dir(tool))
		run := bench(t, u, 0, "--tool llama-bench --model "+lab.Tiny.Path(t)+" -- -t 1 -p 16 -n 8 -r 2")
		printed, err := os.ReadFile(copied)
		lab.Check(t, err)
		if len(run.Steps[0].Requests) != 2 || run.Setups[0].Version == nil || run.Limitations[0].Code != "llama_cli" {
			t.Fatal(lab.JSON(run))
		}
		speed := *run.Steps[0].Requests[0].DecodeTokS
		if !slices.ContainsFunc(strings.Split(string(printed), "\n"), func(line string) bool {
			return strings.Contains(line, fmt.Sprintf("Generation: %.1f t/s", speed)) || strings.Contains(line, " runs ") && strings.Contains(line, fmt.Sprintf(" %.2f tokens per second", speed))
		}) {
			t.Errorf("%g is not what it printed", speed)
		}
	})
}

func TestACommandsLastResultIsTheRound(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	u.Env = append(u.Env, "HOME=/srv/someone")
	script := write(t, "engine", `echo '{"decode_tok_s": 1}'
printf '{"decode_tok_s": 42.5, "ttft_ms": 80, "tpot_ms": 23.5, "tokens": [5, 6, 7], "flags": {"model": "/srv/someone/w", "hf_token": "sesame", "fused": true},'
printf ' "engine": {"name": "mine", "version": 2.1, "commit": "abc123"}}\r\n{"note": {"decode_tok_s": 2}}\ndone'
echo '{"decode_tok_s": 3}' >&2`)
	run := bench(t, u, 0, "--repeat 2 --label branch=main --label api_key=sesame --command", "sh "+script+" --password sesame")
	setup, sum := run.Setups[0], run.Steps[0].Summary
	if sum.Requests != 2 || *sum.DecodeTokS.Mean != 42.5 || *sum.TTFTMs.P50 != 80 || *sum.TPOTMs.P50 != 23.5 || *sum.GenTokens != 6 || sum.ThroughputTokS != nil ||
		setup.Engine != "mine" || *setup.Version != "2.1 abc123" || lab.JSON(setup.Flags) != `["--fused=true","--hf_token=***","--model=~/w"]` ||
		run.Labels["branch"] != "main" || strings.Contains(lab.JSON(run), "sesame") {
		t.Errorf("%s", lab.JSON(run))
	}
}

func TestABadRoundGetsItsCauseAndKeepsThoseBefore(t *testing.T) {
	t.Parallel()
	for second, want := range map[string]string{
		"yes " + strings.Repeat("flood", 50): "printed over 64 MiB",
		"cat /dev/zero":                      "printed over 64 MiB",
		"echo all done":                      "printed no result",
		"echo broke; exit 7":                 "exited with status 7",
		`echo '{"decode_tok_s": "fast"}'`:    "cannot be a JSON string",
		`echo '{"decode_tok_s": NaN}'`:       "not valid JSON",
		`echo '{"decode_tok_s": 0}'`:         "above zero",
	} {
		script := write(t, "engine", "if [ -e $0.ran ]; then "+second+"; else touch $0.ran; echo '{\"decode_tok_s\": 9}'; fi")
		run := bench(t, lab.NewUser(t), 1, "--repeat 5 --command", "sh "+script)
		if sum := run.Steps[0].Summary; sum.Requests != 2 || sum.Failed != 1 || *sum.DecodeTokS.Mean != 9 || !strings.Contains(*run.Error, want) {
			t.Errorf("%s: %s", second, lab.JSON(run))
		}
	}
}

func TestBadUsageStartsNothing(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	for flags, want := range map[string]string{
		"bench --launch true":                         "needs {port}",
		"bench --launch true --command true":          "not both",
		"bench --command true 8080":                   "takes no target",
		"bench --command true --users 2":              "in its own way",
		"bench --tool llama-bench":                    "needs --model",
		"bench --vary t=1,2":                          "needs --launch",
		"bench --rounds 3":                            "use --repeat",
		"bench --command true --rounds 2 --budget 1m": "not both",
		"bench --label main":                          "a key and a value",
		"bench --rate 0":                              "above zero",
		"report --format pdf":                         "choose from",
		"compare last":                                "two runs",
		"compare a b --max-drop NaN":                  "not a percentage",
	} {
		if result := u.Run(t, strings.Fields(flags)...); result.Code != 2 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", flags, result)
		}
	}
	if saved := u.Run(t, "runs", "--json").Stdout; strings.TrimSpace(saved) != "[]" {
		t.Errorf("saved: %s", saved)
	}
}
