package llama

import (
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

var (
	logPrefix = sample.Pattern(`^(?:\[ *\d+\] )?(?:\d+\.\d\d\.\d{3}\.\d{3} )?(?:([IWED]) )?`)
	slotLine  = sample.Pattern(`^slot +\w+: id +(\d+) \| task -?\d+ \| ?(.*)`)
	// These hold only figures. Other lines about a slot can quote its prompt.
	slotFigures = sample.Pattern(`^(?:processing task|new prompt|new slot|prompt processing|prompt done|stop processing|` +
		`slot context shift|created context checkpoint|n_decoded|n_gen)[\w ,.:=/()-]*$`)
	promptSize = sample.Pattern(`^new prompt, .*(?:task\.n_tokens|n_prompt_tokens) = (\d+)`)
	decoded    = sample.Pattern(`^n_(?:decoded|gen) = +(\d+), tg = +([\d.]+) t/s`)
	released   = sample.Pattern(`^stop processing: n_(?:tokens|past) = (\d+)`)
	timing     = sample.Pattern(`^ *(prompt )?eval time = +([\d.]+) ms / +(\d+) tokens \([ \w.,]*\)$`)
	// Loading, allocating and failing to.
	loadLine = sample.Pattern(`^(?:(?:ggml_\w+|alloc_tensor_range|graph_reserve|sched_reserve|load_tensors|llama_kv_cache\w*|` +
		`llama_model_load(?:_from_file\w*)?|gguf_init_from_\w+|llama_init_from_model|llama_decode|common_init_\w+|common_params_fit\w*|main|` +
		`srv +(?:main|llama_server|load_model|prompt_save|alloc)|(?:CUDA|ROCm|MUSA|SYCL) error): |llama_context: .*(?:buffer|n_ctx |n_seq_max|failed)|` +
		`srv +update: +- cache state|\S+\.(?:c|cpp|cu|cuh|h|m):\d+: (?:GGML_ASSERT|fatal error|\w+ error$)|` +
		`terminate called after throwing an instance of '[\w:]+'$|  what\(\): +(?:vk::|std::bad_alloc)|error: Insufficient Memory \()`)
	requestLine = sample.Pattern(`^srv +log_server_r: (?:done )?request: POST /[\w/]* [\w.:]+ \d+$`)
)

// ReadLog implements engines.LogReader.
func (Engine) ReadLog(line string) (engines.LogLine, bool) {
	if strings.HasSuffix(line, "all slots are idle") { // each of our polls makes one
		return engines.LogLine{}, false
	}
	prefix := logPrefix().FindStringSubmatch(line)
	if prefix[1] == "D" {
		return engines.LogLine{}, false
	}
	text := line[len(prefix[0]):]
	read := engines.LogLine{Text: text, Slot: -1}
	if m := slotLine().FindStringSubmatch(text); m != nil {
		read.Slot, text = whole(m[1]), m[2]
		if slotFigures().MatchString(text) {
			return readSlotLine(read, text), true
		}
		if text == "" { // its timings follow
			return engines.LogLine{Slot: read.Slot}, true
		}
	}
	if m := timing().FindStringSubmatch(text); m != nil {
		read.Kind, read.Tokens, read.Seconds = engines.LogDecodeTimed, whole(m[3]), decimal(m[2])/1000
		if m[1] != "" {
			read.Kind = engines.LogPromptTimed
		}
		return read, true
	}
	switch {
	case read.Slot >= 0, !loadLine().MatchString(text) && !requestLine().MatchString(text), strings.Contains(text, "chat template"):
		return engines.LogLine{}, false
	case strings.Contains(text, "retrying without pipeline parallelism"):
		read.Kind = engines.LogRecovered
	case engines.GPUFull(text):
		read.Kind = engines.LogGPUFull
	case strings.HasSuffix(text, ": loading model"):
		read.Kind = engines.LogLoading
	case strings.HasSuffix(text, ": model loaded"):
		read.Kind = engines.LogLoaded
	}
	return read, true
}

func readSlotLine(read engines.LogLine, text string) engines.LogLine {
	if strings.HasPrefix(text, "processing task") {
		read.Kind = engines.LogBegan
	} else if m := promptSize().FindStringSubmatch(text); m != nil {
		read.Kind, read.Tokens = engines.LogPrompt, whole(m[1])
	} else if m := released().FindStringSubmatch(text); m != nil {
		read.Kind, read.Tokens = engines.LogReleased, whole(m[1])
	} else if m := decoded().FindStringSubmatch(text); m != nil && decimal(m[2]) > 0 {
		read.Kind, read.Tokens, read.Seconds = engines.LogDecoded, whole(m[1]), decimal(m[1])/decimal(m[2])
	}
	return read
}

func whole(digits string) int64 { return int64(decimal(digits)) }

func decimal(digits string) float64 {
	n, _ := strconv.ParseFloat(digits, 64) // the patterns let little else through, and that is zero
	return min(n, 1e12)
}
