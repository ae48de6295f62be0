package text_test

import (
	"slices"
	"strings"
	"testing"

	"llmtop/internal/sample/stream"
	"llmtop/internal/text"
)

func TestHarmlessFlagsAndNumbersAreKept(t *testing.T) {
	for _, line := range []string{
		`-m /srv/q.gguf -ngl all -ot blk\.(1|2)\.ffn_.*_exps=CPU --n-cpu-moe 12 -ts 3,1.5 -c 32768 -b 2048 -ub 512 -fa on -sm row`,
		"--ctx_size=4096 -ctk q8_0 --cache-ram -1 --temp .7 --port {port} --load-mode mmap -dev CUDA0,CUDA1 --no-cache-prompt -t 4",
		"serve Qwen/Qwen3-32B --trust-remote-code -tp 2 --max-num-batched-tokens 8k --dtype bfloat16 --gpu-memory-utilization 0.9",
		"CUDA_VISIBLE_DEVICES=0,1 LLAMA_ARG_CACHE_TYPE_K=q8_0 llama-server --api-key-file /etc/keys -p 512,1024 --host 0.0.0.0",
	} {
		if got := strings.Join(text.ScrubArgs(strings.Fields(line)), " "); got != line {
			t.Errorf("got  %s\nwant %s", got, line)
		}
	}
}

func TestEveryOtherValueIsHidden(t *testing.T) {
	for in, want := range map[string]string{
		"--api-key one two -c 4096":                    "--api-key *** *** -c 4096",
		"--api-key -dashed -t 1":                       "--api-key *** -t 1",
		"--api_key=one -hft two":                       "--api_key=*** -hft ***",
		"--api-key 123456 --connect-code 4711":         "--api-key *** --connect-code ***",
		"-p private -pS3cret":                          "-p *** ***",
		"--model-url https://h/m.gguf?sig=abc":         "--model-url ***",
		"-m https://h/m.gguf?X-Amz-Signature=abc":      "-m https://h/m.gguf?***",
		`--mcp-servers-json {"env":{"A":"b"}}`:         "--mcp-servers-json ***",
		"PGPASSWORD=x DB_PIN=1234 OTHER=y ./run.sh":    "PGPASSWORD=*** DB_PIN=*** OTHER=*** ./run.sh",
		"--next-years-flag abc/def --and=ghi c2Vj== z": "--next-years-flag *** --and=*** *** ***",
	} {
		got := text.ScrubArgs(strings.Fields(in))
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q became %q, want %q", in, got, want)
		}
		if again := text.ScrubArgs(got); !slices.Equal(again, got) {
			t.Errorf("%q became %q when it was read again", got, again)
		}
	}
}

func TestACommandKeepsItsProgram(t *testing.T) {
	for in, want := range map[string]string{
		`env PGPASSWORD=x mybench hunter2 -m ~/'my models/a.gguf'`: `env 'PGPASSWORD=***' mybench '***' -m ~/'my models/a.gguf'`,
		`sh -c 'PGPASSWORD="open sesame" mine -t 4'`:               `sh -c 'PGPASSWORD=*** mine -t 4'`,
		`sh -c 'mine --connect-code abc -t 4'`:                     `sh -c 'mine --connect-code *** -t 4'`,
	} {
		if got := text.ScrubCommandLine(in); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnOlderRecordingIsMaskedAsItIsRead(t *testing.T) {
	s, _ := stream.Parse([]byte(`{"status":{"models":[{"settings":{"flags":["--connect-code","abc","-c","512"]}}]}}`))
	if got := strings.Join(s.Status.Models[0].Settings.Flags, " "); got != "--connect-code *** -c 512" {
		t.Errorf("got %s", got)
	}
}
