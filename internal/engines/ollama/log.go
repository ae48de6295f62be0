package ollama

import (
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

var (
	// The files that load and schedule. Others log what a model said when they cannot parse it.
	ownLine = sample.Pattern(`^time=\S+ level=(INFO|WARN|ERROR) source=(?:sched|server|llama_server|device|runner|ggml|memory)\.go:\d+ (msg=.*)`)
	pair    = sample.Pattern(`([\w.]+|"[\w ]+")=("(?:[^"\\]|\\.)*"|[^\s"]\S*)`)
	request = sample.Pattern(`^\[GIN\] [\d/]+ - [\d:]+ \| *(\d+) *\| *(\S+) *\|[^|]*\| *POST +"(/api/(?:generate|chat|embed\w*)|/v1/[\w/]+)[?"]`)
	// Go's own last words, but not the values that a panic prints.
	lastWords = sample.Pattern(`^(?:fatal error: [a-z :]+$|SIG[A-Z]+: [a-z ]+$|panic: runtime error: )`)
	loadField = sample.Pattern(`\b(Parallel|KvSize|KvCacheType|UseMmap):(\w*)`)

	shownKeys = []string{"msg", "cmd", "request", "status", "device", "size", "total", "free", "free_swap", "available", "required", "requested", "count", "exit", "library"}
	failures  = []string{"llama runner terminated", "llama-server terminated", "Load failed", "error loading llama server"}
)

// ReadLog implements engines.LogReader.
func (Engine) ReadLog(line string) (engines.LogLine, bool) {
	read := engines.LogLine{Slot: -1}
	if strings.HasPrefix(line, "[GIN]") {
		if !strings.Contains(line, " POST ") { // our polls, among others
			return read, false
		}
		m := request().FindStringSubmatch(line)
		if m != nil {
			read.Text = "POST " + m[3] + " " + m[1] + " " + m[2]
		}
		return read, m != nil
	}
	m := ownLine().FindStringSubmatch(line)
	if m == nil {
		read.Text = line
		return read, lastWords().MatchString(line)
	}
	values := map[string]string{}
	shown := []string{m[1]}
	for _, p := range pair().FindAllStringSubmatch(m[2], -1) {
		key, value := p[1], p[2]
		if plain, err := strconv.Unquote(value); err == nil {
			value = plain
		}
		values[key] = value
		switch {
		case key == "msg":
			shown = append(shown, value)
		case slices.Contains(shownKeys, key), key == "error" && slices.Contains(failures, values["msg"]):
			shown = append(shown, p[0])
		}
	}
	read.Text = strings.Join(shown, " ")
	switch msg := values["msg"]; {
	case slices.Contains(failures, msg) && engines.GPUFull(values["error"]):
		read.Kind = engines.LogGPUFull
	case slices.Contains(failures, msg) && strings.Contains(msg+values["error"], "terminated"):
		read.Kind = engines.LogWorkerEnded
	case strings.HasPrefix(msg, "starting ") && strings.Contains(values["cmd"], " --model "):
		read.Kind, read.Command = engines.LogLoading, strings.Fields(values["cmd"])
	case msg == "load" && values["request"] != "" && !strings.Contains(values["request"], "Operation:close"):
		read.Settings = loadSettings(values["request"])
	case strings.Contains(msg, " started in "):
		read.Kind = engines.LogLoaded
	case strings.Contains(msg, "applying backoff"):
		read.Kind = engines.LogRecovered
	}
	return read, true
}

// loadSettings reads what Ollama asks of its own runner, which has none of it on its command line.
func loadSettings(request string) *sample.Settings {
	var s sample.Settings
	for _, m := range loadField().FindAllStringSubmatch(request, -1) {
		n, err := strconv.ParseInt(m[2], 10, 64)
		switch {
		case m[1] == "Parallel" && err == nil:
			s.Parallel = &n
		case m[1] == "KvSize" && err == nil:
			s.Context = &n
		case m[1] == "KvCacheType":
			s.CacheTypeK, s.CacheTypeV = m[2], m[2]
		case m[1] == "UseMmap":
			s.NoMmap = m[2] == "false"
		}
	}
	return &s
}
