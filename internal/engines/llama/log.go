package llama

import (
	"encoding/json"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

var (
	// Loading, allocating and failing to.
	loadLine = text.Pattern(`^(?:(?:ggml_\w+|alloc_tensor_range|graph_reserve|sched_reserve|load_tensors|llama_kv_cache\w*|` +
		`llama_memory_recurrent|llama_model_load(?:_from_file\w*)?|gguf_init_from_\w+|llama_init_from_model|llama_decode|` +
		`(?:cmn +)?common_init_\w*|common_params_fit\w*|main|srv +(?:main|llama_server|load_model|alloc)|` +
		`(?:CUDA|ROCm|MUSA|SYCL) error): |llama_context: .*(?:buffer|n_ctx |n_seq_max|failed)|` +
		`\S+\.(?:c|cpp|cu|cuh|h|m):\d+: (?:GGML_ASSERT|fatal error|\w+ error$)|` +
		`terminate called after throwing an instance of '[\w:]+'$|  what\(\): +(?:vk::|std::bad_alloc)|error: Insufficient Memory \()`)
	bufferLine  = text.Pattern(`^\w+: +(\w+) +(model|KV|RS|compute|output) buffer size = +([\d.]+) MiB$`)
	requestLine = text.Pattern(`^(?:done )?request: POST /[\w/]* [\w.:]+ \d+$`)
	refusal     = text.Pattern(`^(?:request|input) \((\d+) tokens\) (?:exceeds|is larger than) [a-z ]+ \((\d+) tokens\)`)

	bufferUses = map[string]sample.BufferUse{
		"model": sample.BufferWeights, "KV": sample.BufferKV, "RS": sample.BufferState,
		"compute": sample.BufferCompute, "output": sample.BufferOutput,
	}
)

// ReadLog implements engines.LogReader. A busy server writes thousands of lines
// a second, so those of a request are told apart without patterns.
func (Engine) ReadLog(line string) (engines.LogLine, bool) {
	e := readEntry(line)
	if e.debug {
		return engines.LogLine{}, false
	}
	read, known := readText(e.text)
	if !known && e.uptime == 0 {
		return engines.LogLine{}, false
	}
	// A line that tells nothing else still sets the log's clock.
	read.Uptime, read.Fact.Port = e.uptime, e.port
	return read, true
}

// entry is a log line, split from the prefix that the logger gave it.
type entry struct {
	text   string
	port   int
	uptime time.Duration
	debug  bool
}

func readEntry(line string) (e entry) {
	// A router passes its workers' lines on behind their ports.
	if strings.HasPrefix(line, "[") {
		port, rest, _ := strings.Cut(line[1:], "] ")
		e.port = int(engines.Count(port))
		if e.port != 0 {
			line = rest
		}
	}
	if strings.HasPrefix(line, `{"type":"log"`) {
		var record struct {
			Micros uint64 `json:"time"`
			Level  string `json:"level"`
			Text   string `json:"msg"`
		}
		_ = json.Unmarshal([]byte(line), &record) // a line that was cut off leaves no text
		e.text, _, _ = strings.Cut(record.Text, "\n")
		e.uptime, e.debug = time.Duration(min(record.Micros, 1e15))*time.Microsecond, record.Level == "debug"
		return e
	}
	stamp, rest, _ := strings.Cut(line, " ")
	e.uptime = readUptime(stamp)
	if e.uptime > 0 {
		line = rest
	}
	if len(line) > 1 && line[1] == ' ' && strings.IndexByte("IWED", line[0]) >= 0 {
		e.debug, line = line[0] == 'D', line[2:]
	}
	e.text = line
	return e
}

// readUptime reads minutes, seconds, milliseconds and microseconds, as in 12.03.123.456.
func readUptime(stamp string) time.Duration {
	minutes, rest, _ := strings.Cut(stamp, ".")
	if len(rest) != len("03.123.456") || rest[2] != '.' || rest[6] != '.' || len(minutes) > 7 {
		return 0
	}
	seconds := 60*engines.Count(minutes) + engines.Count(rest[:2])
	micros := 1000*engines.Count(rest[3:6]) + engines.Count(rest[7:])
	return time.Duration(seconds)*time.Second + time.Duration(micros)*time.Microsecond
}

func readText(text string) (engines.LogLine, bool) {
	source, message, _ := strings.Cut(text, ": ")
	switch {
	case strings.HasPrefix(source, "slot "):
		return readSlotLine(text, message)
	case strings.HasPrefix(source, "srv "):
		if read, decided := readServerLine(text, source, message); decided {
			return read, read.Text != "" || read.Fact.Kind != ""
		}
	case strings.HasPrefix(text, "\t"): // the sampler's settings
		return engines.LogLine{}, false
	}
	// Older builds put a request's timings on lines of their own.
	if fact, ok := readTiming(strings.TrimLeft(text, " ")); ok {
		return engines.LogLine{Text: text, Fact: fact, Continues: true}, true
	}
	return readLoadLine(text)
}

// readServerLine leaves undecided only the lines that can be about a load.
func readServerLine(text, source, message string) (read engines.LogLine, decided bool) {
	switch source[strings.LastIndexByte(source, ' ')+1:] {
	case "main", "llama_server", "load_model", "alloc":
		return read, false
	case "stop", "cancel_tasks":
		if task, ok := strings.CutPrefix(message, "cancel task, id_task = "); ok {
			read.Fact = sample.LogFact{Kind: sample.LogCancelled, Task: engines.Count(task)}
		}
	case "send_error":
		return readError(message), true
	case "log_server_r":
		if strings.Contains(message, "POST") && requestLine().MatchString(message) {
			read.Text = text
		}
	case "prompt_save":
		read.Text = text
	case "update":
		if strings.Contains(message, "- cache state") {
			read.Text = text
		}
	}
	return read, true
}

// readError shows only a refusal's text: other errors can quote the request.
func readError(message string) engines.LogLine {
	task, cause, ok := strings.Cut(message, ", error: ")
	if !ok {
		return engines.LogLine{}
	}
	read := engines.LogLine{Fact: sample.LogFact{Kind: sample.LogFailed, Task: engines.Count(strings.TrimPrefix(task, "task id = "))}}
	if m := refusal().FindStringSubmatch(cause); m != nil {
		read.Text = "error: " + m[0]
		read.Fact.Kind, read.Fact.Tokens, read.Fact.Limit = sample.LogRefused, engines.Count(m[1]), engines.Count(m[2])
	} else if strings.HasPrefix(cause, "the request exceeds the available context size") {
		read.Fact.Kind = sample.LogRefused
	}
	return read
}

func readLoadLine(text string) (engines.LogLine, bool) {
	if !loadLine().MatchString(text) || strings.Contains(text, "chat template") {
		return engines.LogLine{}, false
	}
	read := engines.LogLine{Text: text}
	switch {
	case strings.Contains(text, "retrying without pipeline parallelism"):
		read.Kind = engines.LogRecovered
	case engines.GPUFull(text):
		read.Kind = engines.LogGPUFull
	case strings.HasSuffix(text, ": loading model"), strings.Contains(text, "load_model: loading model '"):
		read.Kind = engines.LogLoading
	case strings.HasSuffix(text, ": model loaded"):
		read.Kind = engines.LogLoaded
	}
	if m := bufferLine().FindStringSubmatch(text); m != nil {
		buffer := sample.Buffer{Device: m[1], Use: bufferUses[m[2]], Bytes: int64(engines.Decimal(m[3]) * (1 << 20))}
		read.Fact = sample.LogFact{Kind: sample.LogBuffer, Buffer: &buffer}
	}
	return read, true
}
