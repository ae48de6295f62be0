package ceiling

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"llmtop/internal/fit"
	"llmtop/internal/probe/sysfile"
	"llmtop/test/lab"
)

// forecast runs llmtop fit, whose exit code must say what its answer does.
func forecast(t testing.TB, u *lab.User, args ...string) fit.Answer {
	t.Helper()
	result := u.Run(t, append([]string{"fit", "--json"}, args...)...)
	var answer fit.Answer
	err := json.Unmarshal([]byte(result.Stdout), &answer)
	if err != nil || (result.Code == 0) != answer.Fits || (result.Code == 3) == answer.Fits {
		t.Fatalf("%v: %+v", err, result)
	}
	return answer
}

func inRAM(t testing.TB, model lab.Model, flags []string) fit.Answer {
	t.Helper()
	return forecast(t, lab.NewUser(t), slices.Concat([]string{"--vram", "0", model.Path(t), "--"}, flags)...)
}

// eachRecentLlama runs a subtest for the builds that have today's flags and defaults.
func eachRecentLlama(t *testing.T, test func(*testing.T, lab.Release)) {
	lab.Each(t, func(r lab.Release) bool { return r == lab.Llama9222 || r == lab.NewestLlama }, test)
}

var bufferLine = regexp.MustCompile(`(\S+) +(model|KV|RS|DSV4 \w+ state) buffer size = +([\d.]+) MiB`)

// logged sums a log's weights and caches, in MiB, on the devices whose names begin so.
func logged(log, device string) (weights, cache float64) {
	for _, match := range bufferLine.FindAllStringSubmatch(log, -1) {
		size, _ := strconv.ParseFloat(match[3], 64)
		switch {
		case !strings.HasPrefix(match[1], device) || strings.HasSuffix(match[1], "_Host"):
		case match[2] == "model":
			weights += size
		default:
			cache += size
		}
	}
	return weights, cache
}

// sameMiB allows for a log that rounds each of its sizes to two places.
func sameMiB(bytes int64, logged float64) bool { return math.Abs(float64(bytes)/mib-logged) <= 0.03 }

// quickStart keeps a server from trial runs, and has it log its buffers.
var quickStart = []string{"--no-warmup", "-fit", "off", "-lv", "4"}

func TestKVBytesOfEveryArchitectureMatchTheLog(t *testing.T) {
	t.Parallel()
	newer := []lab.Architecture{lab.DeepSeek32, lab.DeepSeek4}
	plain, divided := []string{"-c", "8192"}, []string{"-c", "5000", "-np", "2", "-ctk", "q8_0", "-ctv", "q8_0"}
	settings := map[lab.Release][][]string{lab.Llama9222: {plain}, lab.NewestLlama: {plain, divided}}
	eachRecentLlama(t, func(t *testing.T, release lab.Release) {
		for _, architecture := range lab.Architectures {
			if release == lab.Llama9222 && slices.Contains(newer, architecture) {
				continue
			}
			model := lab.Model{Width: 256, Layers: 6, Architecture: architecture}
			for _, flags := range settings[release] {
				server := lab.StartLlama(t, lab.Options{Release: release, Model: model, Args: slices.Concat(flags, quickStart)})
				_, want := logged(server.Log(), "CPU")
				server.Kill()
				answer := inRAM(t, model, flags)
				got := answer.RAM().KVBytes
				if want == 0 || !sameMiB(got, want) {
					t.Errorf("%s %v: %.2f MiB of cache, and the log has %.2f", architecture, flags, float64(got)/mib, want)
				}
			}
		}
	})
}

func TestDraftModelHasACacheOfItsOwn(t *testing.T) {
	t.Parallel()
	eachRecentLlama(t, func(t *testing.T, release lab.Release) {
		draft := lab.Model{Width: 256, Layers: 16, KVWidth: 256}
		flags := []string{"-c", "16384", "-np", "2", "-ctk", "q8_0", "-md", draft.Path(t), "--spec-type", "draft-simple"}
		server := lab.StartLlama(t, lab.Options{Release: release, Args: slices.Concat(flags, quickStart)})
		_, cache := logged(server.Log(), "CPU")
		server.Kill()
		answer := inRAM(t, lab.Tiny, flags)
		if !sameMiB(answer.RAM().KVBytes, cache) {
			t.Errorf("%+v, and the log has %.2f MiB of cache", answer.RAM(), cache)
		}
	})
}

func peakBytes(t testing.TB, pid int) int64 {
	kib, ok := sysfile.Field(sysfile.Read(make([]byte, 4096), fmt.Sprintf("/proc/%d/status", pid)), "VmHWM:")
	if !ok {
		lab.Skip(t, "this system does not tell a process's peak memory")
	}
	return kib << 10
}

type peakCase struct {
	architecture       lab.Architecture
	context, cacheType string
}

// peakCases has each context with each cache type, shared out between two builds and two architectures.
var peakCases = map[lab.Release][]peakCase{
	lab.Llama9222:   {{lab.Llama, "7168", "f16"}, {lab.Qwen3MoE, "10240", "q8_0"}},
	lab.NewestLlama: {{lab.Qwen3MoE, "7168", "q8_0"}, {lab.Llama, "10240", "f16"}},
}

// Builds differ by 60 MiB in their libraries, so the model is deep enough for that to matter little, and still quick.
func TestForecastIsWithinATenthOfThePeak(t *testing.T) {
	t.Parallel()
	eachRecentLlama(t, func(t *testing.T, release lab.Release) {
		for _, c := range peakCases[release] {
			model := lab.Model{Width: 256, Layers: 96, KVWidth: 256, Architecture: c.architecture}
			flags := []string{"-c", c.context, "-ctk", c.cacheType, "-ctv", c.cacheType}
			server := lab.StartLlama(t, lab.Options{Release: release, Model: model, Args: slices.Concat(flags, quickStart)})
			server.Generate(t, lab.Request{Prompt: lab.Prompt(16, 1), Tokens: 2}).Wait(t)
			peak := peakBytes(t, server.PID)
			server.Kill()
			got := inRAM(t, model, flags).TotalBytes
			t.Logf("%s %v: forecast %d MiB, peak %d", c.architecture, flags, got>>20, peak>>20)
			if !lab.Within(got, peak, 0.1) {
				t.Errorf("%s %v: the forecast is off by over a tenth", c.architecture, flags)
			}
		}
	})
}

// BenchmarkForecastOfAFullContext reports the forecast as a share of the peak, once a prompt has filled the context.
func BenchmarkForecastOfAFullContext(b *testing.B) {
	for _, release := range []lab.Release{lab.Llama9222, lab.NewestLlama} {
		b.Run(string(release), func(b *testing.B) {
			model := lab.Model{Width: 2048, Layers: 8, Architecture: lab.Qwen3MoE}
			flags := []string{"-c", "2048"}
			server := lab.StartLlama(b, lab.Options{Release: release, Model: model, Args: flags})
			server.Generate(b, lab.Request{Prompt: lab.Prompt(2000, 1), Tokens: 8}).Wait(b)
			b.ReportMetric(float64(inRAM(b, model, flags).TotalBytes)/float64(peakBytes(b, server.PID)), "forecast/peak")
		})
	}
}

// onLavapipe starts a server whose GPU is Mesa's, which runs on the CPU. It returns once the buffers are
// made, as the shaders that the server then compiles take long.
func onLavapipe(t *testing.T, model lab.Model, flags ...string) *lab.Server {
	drivers, _ := filepath.Glob("/usr/share/vulkan/icd.d/lvp_icd*.json")
	if len(drivers) == 0 {
		lab.Skip(t, "lavapipe is not installed: it is in mesa-vulkan-drivers")
	}
	server := lab.StartLlama(t, lab.Options{
		NoWait: true, Release: lab.Llama9222, Model: model, Args: slices.Concat(flags, quickStart),
		Env: []string{"GGML_VK_VISIBLE_DEVICES=0", "VK_ICD_FILENAMES=" + drivers[0], "LP_NUM_THREADS=1"},
	})
	lab.Until(t, "the buffers", func() bool { return strings.Contains(server.Log(), "sched_reserve") })
	return server
}

func TestTensorsGoWhereTheServerPutsThem(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		architecture lab.Architecture
		flags        string
	}{
		{lab.Llama, "-ngl 3"},
		{lab.Gemma3, "-ngl 99 -nkvo"},
		{lab.Qwen3MoE, "-ngl 99 --n-cpu-moe 4"},
		{lab.Qwen3MoE, `-ngl 5 -ot blk\.[2-4]\.ffn_(up|down)_exps=CPU -ot blk\.0\.attn_q=Vulkan0`},
		{lab.Qwen35, "-ngl 4"},
	} {
		model := lab.Model{Width: 256, Layers: 6, Architecture: c.architecture}
		flags := append(strings.Fields(c.flags), "-c", "4096")
		server := onLavapipe(t, model, flags...)
		weights, cache := logged(server.Log(), "Vulkan0")
		server.Kill()
		gpu := forecast(t, lab.NewUser(t), slices.Concat([]string{"--vram", "8G", model.Path(t), "--"}, flags)...).Devices[0]
		if weights == 0 || !sameMiB(gpu.WeightsBytes, weights) || !sameMiB(gpu.KVBytes, cache) {
			t.Errorf("%s %s: %+v, and the log has %.2f MiB of weights and %.2f of cache", c.architecture, c.flags, gpu, weights, cache)
		}
	}
}

func TestCommandOfAModelThatDoesNotFitDoes(t *testing.T) {
	t.Parallel()
	u, path := lab.NewUser(t), lab.Small.Path(t)
	machine := []string{"--ram", "300M", "--vram", "0", path, "--"}
	answer := forecast(t, u, append(machine, "--ctx-size=32768", "--metrics")...)
	if answer.Fits || answer.Command == nil || answer.RAM().ShortBytes == 0 || answer.MaxContext >= 32768 {
		t.Fatalf("%+v", answer)
	}
	flags := strings.Fields(*answer.Command)[3:]
	again := forecast(t, u, append(machine, flags...)...)
	if !again.Fits || *again.PromptCacheBytes > again.RAM().FreeBytes || !slices.Contains(flags, "--metrics") {
		t.Errorf("%s: %+v", *answer.Command, again)
	}
	server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Model: lab.Small, Args: flags})
	server.Generate(t, lab.Request{Tokens: 2}).Wait(t)
	if peak := peakBytes(t, server.PID); peak > 300*mib {
		t.Errorf("%s took %d MiB", *answer.Command, peak>>20)
	}
}

func TestFitOfAnOllamaModel(t *testing.T) {
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, release lab.Release) {
		server := lab.StartOllama(t, lab.Options{Release: release})
		server.Create(t, "tiny", lab.Tiny, "num_ctx 8192")
		u := lab.NewUser(t)
		u.Env = append(u.Env, "OLLAMA_HOST="+server.URL)
		// Two layers, with 64 keys and 64 values of two bytes.
		answer := forecast(t, u, "--vram", "0", "tiny")
		if answer.RAM().KVBytes != 8192*512 || !strings.Contains(*answer.Command, "OLLAMA_CONTEXT_LENGTH=8192") {
			t.Errorf("%+v", answer)
		}
		if (*answer.PromptCacheBytes > 0) == (release == lab.Ollama24) {
			t.Errorf("only a runner that is a llama-server saves prompts: %+v", answer)
		}
		if result := u.Run(t, "fit", "huge"); result.Code != 1 || !strings.Contains(result.Stderr, "no such model") {
			t.Errorf("%+v", result)
		}
	})
}

func TestFitTakesTheRunningOllamasSettings(t *testing.T) {
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, release lab.Release) {
		server := lab.StartOllama(t, lab.Options{Release: release, Env: []string{"OLLAMA_CONTEXT_LENGTH=6144", "OLLAMA_NUM_PARALLEL=3"}})
		server.Create(t, "tiny", lab.Tiny)
		u := lab.NewUser(t)
		u.Env = append(u.Env, "OLLAMA_HOST="+server.URL)
		if answer := forecast(t, u, "--vram", "0", "tiny"); answer.RAM().KVBytes != 3*6144*512 {
			t.Errorf("%+v", answer)
		}
		u.Env = append(u.Env, "OLLAMA_NUM_PARALLEL=2", "OLLAMA_CONTEXT_LENGTH=")
		if answer := forecast(t, u, "--vram", "0", "tiny"); answer.RAM().KVBytes != 2*6144*512 {
			t.Errorf("with the shell's own variables, one of them empty: %+v", answer)
		}

		address, err := url.Parse(server.URL)
		lab.Check(t, err)
		u.Env = append(u.Env, "OLLAMA_HOST="+lab.Serve(t, httputil.NewSingleHostReverseProxy(address)))
		if r := u.Run(t, "fit", "--vram", "0", "tiny"); !strings.Contains(r.Stdout, "settings cannot be read") {
			t.Errorf("a proxy's variables passed for Ollama's: %+v", r)
		}
	})
}

func TestFitNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	whole, err := os.ReadFile(lab.Tiny.Path(t))
	lab.Check(t, err)
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		lab.Check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	good := write("a.gguf", whole)
	head := strings.ReplaceAll(string(whole[:1000]), "llama", "novel")
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{write("cut.gguf", whole[:len(whole)/2])}, 1, "cut off"},
		{[]string{dir}, 1, "name a file in it, such as " + good},
		{[]string{filepath.Join(dir, "missing.gguf")}, 1, "no such file"},
		{[]string{write("page.gguf", []byte("<html>404</html>"))}, 1, "not GGUF"},
		{[]string{write("novel.gguf", append([]byte(head), whole[1000:]...))}, 0, `rough estimate, as llmtop does not know the architecture "novel"`},
		{[]string{good, "--", "--mmproj", dir + "/eyes.gguf"}, 1, "eyes.gguf: no such file"},
		{[]string{good, "--", "-md", dir + "/cut.gguf"}, 1, "the draft model"},
		{[]string{good, "--", "--mmproj", dir + "/page.gguf"}, 0, "The projector's buffers are a rough estimate"},
		{[]string{good, "--", "-hfd", "some/draft"}, 0, "is left out"},
		{[]string{good, "--", "-ctv", "q8_0", "-fa", "off"}, 2, "refuses -ctv q8_0"},
		{[]string{lab.Model{Width: 256, Layers: 6, Architecture: lab.DeepSeek32}.Path(t), "--", "-ctk", "q8_0"}, 2, "two cache types"},
		{[]string{"--ram", "1G", "--vram", "0", good, "--", "-c", "9000000"}, 3, " -c 32768"},
		{[]string{good, "--", "-c", "8192", "-np", "4"}, 0, "8192 tokens (2048 for each of 4 slots)"},
		{[]string{good, "--", "--rope-scaling", "yarn", "--rope-scale", "4"}, 0, "largest context  131072 tokens"},
		{[]string{good, "--", "--override-kv", "llama.context_length=int:65536"}, 0, "largest context  65536 tokens"},
		{[]string{good, "--", "--api-key", "k", "--chat-template-kwargs", `{"a":1}`}, 0, `--api-key "$API_KEY" --chat-template-kwargs '{"a":1}'`},
		{[]string{"--vram", "0", good, "--", "-ngl", "99"}, 0, "-ngl does nothing"},
		{[]string{"--vram", "8G", "--bandwidth", "9", good, "--", "-ngl", "1"}, 0, "--bandwidth is only the GPUs'"},
		{[]string{good, "-c", "8192"}, 2, "go after --"},
		{[]string{good, "--", "-c", "32k"}, 2, "whole number"},
		{[]string{good, "--", "-ctk", "q8"}, 2, "no cache type"},
		{[]string{"--vram", "24", good}, 2, "with its unit"},
		{[]string{"--ram", "1G", good}, 0, "The prompt cache can grow to 8.0 GiB"},
	} {
		result := lab.NewUser(t).Run(t, append([]string{"fit"}, c.args...)...)
		if result.Code != c.code || !strings.Contains(result.Stdout+result.Stderr, c.want) {
			t.Errorf("%v: want %d and %q, got %+v", c.args, c.code, c.want, result)
		}
	}
}
