package external

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/test/lab"
)

func expand(command string, flags ...string) ([]variant, error) {
	axes, err := ParseAxes(flags)
	if err != nil {
		return nil, err
	}
	return variants("--launch", command, axes, "{port}")
}

func TestAValueStaysWithinItsWord(t *testing.T) {
	t.Setenv("HOME", "/srv/me")
	all, err := expand(`A=1 serve -m {m} {x} --config '{"a":1}' --tags '${B}' --api-key sesame`, "m=~/my model.gguf,b;$(c)", "x=,--mlock")
	if err != nil || len(all) != 4 {
		t.Fatal(all, err)
	}
	for i, want := range map[int][2]string{
		0: {"m=~/my model.gguf x=", `env A=1 serve -m ~/'my model.gguf' --config '{"a":1}' --tags '${B}' --api-key '***'`},
		3: {"m=b;$(c) x=--mlock", `env A=1 serve -m 'b;$(c)' --mlock --config '{"a":1}' --tags '${B}' --api-key '***'`},
	} {
		if got := [2]string{all[i].name, all[i].args.String()}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := all[0].args; got[4] != "/srv/me/my model.gguf" || got.scrub("wrong key: sesame in /srv/me/x") != "wrong key: *** in ~/x" {
		t.Errorf("%q", []string(got))
	}
}

func TestBadCommandsAndAxesAreRefused(t *testing.T) {
	for want, c := range map[string][]string{
		"left open":       {"serve 'a"},
		"without a shell": {"serve | tee log"},
		"gets no value":   {"serve {t}"},
		"changes nothing": {"serve", "t=1"},
		"needs a name":    {"serve {t}", "t"},
		"given twice":     {"serve {t}", "t=1", "t=2"},
		"cannot be varie": {"serve {port}", "port=1"},
		"over 256":        {"s {a}{b}{c}", "a=1,2,3,4,5,6,7", "b=1,2,3,4,5,6,7", "c=1,2,3,4,5,6"},
	} {
		if _, err := expand(c[0], c[1:]...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestVariantsAreRankedOnTheStepsThatAllMeasured(t *testing.T) {
	var run record.Run
	add := func(name string, failed int64, throughputs ...float64) {
		who := record.Subject{Variant: name}
		run.Setups = append(run.Setups, record.Setup{Subject: who})
		for i, tokS := range throughputs {
			run.Steps = append(run.Steps, record.Step{Subject: who, Concurrency: int64(i + 1), Summary: record.Summary{ThroughputTokS: &tokS, Failed: failed}})
		}
	}
	add("fails", 1, 900, 900)
	add("slow", 0, 50, 200, 999)
	add("fast", 0, 100, 160)
	got := summary.RankVariants(run)
	if got[0].Variant != "fast" || *got[0].Score != 90 || *got[1].Score != 75 || got[2].Variant != "fails" || got[2].Rank != nil {
		t.Errorf("%s", lab.JSON(got))
	}
}

func FuzzToolOutput(f *testing.F) {
	f.Add(`{"decode_tok_s": 4, "tokens": [1], "flags": {"a": 1}, "engine": {"version": 2}}`)
	f.Add(`{"n_prompt": 8, "n_gen": 0, "avg_ts": 2.5, "samples_ts": [2, 3], "samples_ns": [1], "model_type": "llama 8B Q4_0"}`)
	f.Add("llama_perf_context_print: eval time = 5,00 ms / 7 runs ( 0,71 ms per token, 1400,84 tokens per second)")
	f.Fuzz(func(t *testing.T, line string) {
		var run record.Run
		if said, err := parseResult([]byte(line)); err == nil {
			run.Setups = append(run.Setups, record.Setup{Flags: flagWords(said.Flags)})
		}
		if test, ok := parseBenchTest([]byte(line)); ok {
			run.Setups, run.Steps = joinTests([]benchTest{test}, []benchTest{test}, record.Setup{})
		}
		var r record.Request
		readCLI(line, &r, new(record.Setup))
		if lab.JSON(run) == "" || lab.JSON(r) == "" {
			t.Errorf("a run that cannot be saved: %+v %+v", run, r)
		}
	})
}

func TestAShownCommandGivesAShellTheSameWords(t *testing.T) {
	t.Setenv("HOME", "/srv/me")
	words := commandLine{"LD_LIBRARY_PATH=/srv/me/a:/srv/me/b c", "--model=/srv/me/it's.gguf", "/srv/me/x", "", "--alias", "$(false)"}
	out, err := exec.Command("sh", "-c", `printf '%s\n' `+words.String()).Output()
	if want := strings.Join(words, "\n") + "\n"; err != nil || string(out) != want || strings.Contains(words.String(), "/srv/me") {
		t.Errorf("%s gave %q, %v", words, out, err)
	}
}

func TestASecretWithinAShellsCommandIsKeptOutOfItsLog(t *testing.T) {
	if got := (commandLine{"sh", "-c", `cd x; serve --api-key "sesame" -t 2`}).scrub("clients must send sesame"); got != "clients must send ***" {
		t.Errorf("got %q", got)
	}
}

func TestALaunchedServerIsNamedForItsProgram(t *testing.T) {
	for command, want := range map[string]string{
		"X=1 /opt/bin/llama-server -t {v}": "llama-server (launched)", "/build-{v}/llama-server": "llama-server (launched)", "server-{v}": "server (launched)",
	} {
		if all, err := variants("--launch", command, []Axis{{"v", []string{"1", "2"}}}); err != nil || launchedName(all) != want {
			t.Errorf("%s: %q, %v", command, launchedName(all), err)
		}
	}
}

func FuzzVariants(f *testing.F) {
	f.Add(`X=1 ~/server --port {port} -t {t} "a {t}" ${HOME}`, "t=1,,a b")
	f.Add(`{t}`, "t=a,#2 t=a")
	f.Fuzz(func(t *testing.T, command, vary string) {
		axes, err := ParseAxes([]string{vary})
		if err != nil {
			if _, usage := errors.AsType[*bench.UsageError](err); !usage || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("refused with %q", err)
			}
			return
		}
		all, err := variants("--launch", command, axes, "{port}")
		if err != nil {
			return
		}
		names := map[string]bool{}
		for _, v := range all {
			names[v.name] = true
			if shown := v.name + v.args.String() + launchedName(all); len(v.args) == 0 || strings.ContainsAny(shown, "\x1b\n") {
				t.Errorf("%q is shown as %q", v.args, shown)
			}
		}
		if len(names) != len(axes[0].Values) {
			t.Errorf("%d values have the names %v", len(axes[0].Values), names)
		}
	})
}

func TestAToolIsFoundInEitherLayout(t *testing.T) {
	for named, want := range map[string]string{
		"llama bench":      "llama bench, llama-bench",
		"/my tools/llama":  "/my tools/llama bench, /my tools/llama-bench",
		"llama-bench":      "llama-bench, llama bench",
		"/opt/llama cli":   "/opt/llama cli, /opt/llama-cli",
		"llama serve":      "",
		"llama-bench -t 2": "",
		"vllm":             "",
	} {
		var got []string
		choices := toolChoices(named)
		for _, choice := range choices[:min(2, len(choices))] {
			got = append(got, strings.Join(choice.args, " "))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %s", named, got, want)
		}
	}
}

func TestOnlyListsOfSettingsAreTurnedRound(t *testing.T) {
	got := backwards(strings.Fields("-p 128,512 -t 1,2,4 -pg 64,32 -fa 0,1"))
	if want := "-p 128,512 -t 4,2,1 -pg 64,32 -fa 1,0"; strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}

func TestASettingKeepsItsNameUnlessItIsASecret(t *testing.T) {
	axes := []Axis{{Name: "kernel", Values: []string{"fused"}}, {Name: "k", Values: []string{"sesame"}}}
	all, err := variants("--command", "./engine --kernel {kernel} --api-key {k}", axes)
	if err != nil || all[0].name != "kernel=fused k=***" {
		t.Errorf("got %v, %v", all, err)
	}
}
