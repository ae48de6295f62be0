package ollama

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

var (
	// The files that load and schedule. Others log what a model said when they cannot parse it.
	ownLine = text.Pattern(`^time=\S+ level=(INFO|WARN|ERROR) source=(?:sched|server|llama_server|device|runner|ggml|memory)\.go:\d+ (msg=.*)`)
	pair    = text.Pattern(`([\w.]+|"[\w ]+")=("(?:[^"\\]|\\.)*"|[^\s"]\S*)`)
	request = text.Pattern(`^\[GIN\] [\d/]+ - [\d:]+ \| *(\d+) *\| *(\S+) *\|[^|]*\| *POST +"(/api/(?:generate|chat|embed\w*)|/v1/[\w/]+)[?"]`)
	// The lines of a Go panic or fatal error, but not the values that a panic prints.
	lastWords  = text.Pattern(`^(?:fatal error: [a-z :]+$|SIG[A-Z]+: [a-z ]+$|panic: runtime error: )`)
	loadField  = text.Pattern(`\b(Parallel|KvSize|KvCacheType|UseMmap):(\w*)`)
	loadOption = text.Pattern(`\b(BatchSize|KvSize|NumThreads|GPULayers|MainGPU|UseMmap):(\d+|true|false|\[\])`)
	cutPrompt  = text.Pattern(`^time=\S+ level=WARN source=\S+ msg="truncating input prompt" limit=\d+ prompt=(\d+) keep=\d+ new=(\d+)`)
	namedModel = text.Pattern(`^time=\S+ level=INFO source=\S+ msg="template selection" model=([\w./:-]+) `)

	generating = []string{"/api/generate", "/api/chat", "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"}
	shownKeys  = []string{"msg", "cmd", "request", "status", "device", "size", "total", "free", "free_swap", "available", "required", "requested", "count", "exit", "library"}
	failures   = []string{"llama runner terminated", "llama-server terminated", "Load failed", "error loading llama server"}
)

// ReadLog implements engines.LogReader.
func (Engine) ReadLog(line string) (engines.LogLine, bool) {
	switch {
	case strings.HasPrefix(line, "[GIN]"):
		return readAnswer(line)
	case strings.HasPrefix(line, "time="):
		return readOwnLine(line)
	}
	return engines.LogLine{Text: line}, lastWords().MatchString(line)
}

// wholeLine is all of an access line or of a structured one, with no quote escaped as it would be in a logged prompt.
var wholeLine = text.Pattern(`^(?:\[GIN\] [\d/]+ - [\d:]+ \|[^"]* "[^"]*"|` +
	`time=\S+ level=[A-Z]+ source=\S+(?: (?:[^\s"=]+|"[\w ]+")=(?:"(?:[^"\\]|\\.)*"|[^\s"]+))+)$`)

// CutOwnLine implements engines.LogRelay.
func (Engine) CutOwnLine(line string) (before, own string, found bool) {
	const access, structured = "[GIN] ", "time=2"
	i := max(strings.LastIndex(line, access), strings.LastIndex(line, structured))
	switch {
	case i > 0 && wholeLine().MatchString(line[i:]):
		return line[:i], line[i:], true
	case strings.HasPrefix(line, access), strings.HasPrefix(line, structured):
		return "", line, true
	}
	return "", "", false
}

// readAnswer reads the line that ends each HTTP request.
func readAnswer(line string) (engines.LogLine, bool) {
	if !strings.Contains(line, " POST ") { // our polls, among others
		return engines.LogLine{}, false
	}
	m := request().FindStringSubmatch(line)
	if m == nil {
		return engines.LogLine{}, false
	}
	status, duration, route := m[1], m[2], m[3]
	read := engines.LogLine{Text: "POST " + route + " " + status + " " + duration}
	took, err := time.ParseDuration(duration)
	if err != nil || took < 0 {
		return read, true
	}
	read.Fact = sample.LogFact{Status: int(engines.Count(status)), Ms: float64(took.Microseconds()/100) / 10}
	switch {
	case strings.Contains(route, "/embed"):
		read.Fact.Kind = sample.LogEmbedded
	case slices.Contains(generating, route):
		read.Fact.Kind = sample.LogAnswered
	}
	return read, true
}

// readFact reads the lines about a request or a model's name, from whichever file. Their text is never shown.
func readFact(line string) (sample.LogFact, bool) {
	if m := cutPrompt().FindStringSubmatch(line); m != nil {
		return sample.LogFact{Kind: sample.LogCut, Tokens: engines.Count(m[1]), Limit: engines.Count(m[2])}, true
	}
	if strings.Contains(line, `msg="aborting `) && strings.Contains(line, ` request due to client closing the connection"`) {
		return sample.LogFact{Kind: sample.LogWithdrawn}, true
	}
	if m := namedModel().FindStringSubmatch(line); m != nil {
		name := strings.TrimPrefix(m[1], "registry.ollama.ai/")
		return sample.LogFact{Kind: sample.LogNamed, Name: text.Clean(strings.TrimPrefix(name, "library/"))}, true
	}
	return sample.LogFact{}, false
}

func readOwnLine(line string) (engines.LogLine, bool) {
	if fact, ok := readFact(line); ok {
		return engines.LogLine{Fact: fact}, true
	}
	m := ownLine().FindStringSubmatch(line)
	if m == nil {
		return engines.LogLine{}, false
	}
	var read engines.LogLine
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
	case strings.HasSuffix(msg, " terminated") && values["error"] == "signal: killed":
		// Ollama unloads a runner with SIGKILL, and logs this if the runner ever printed an error, as for a prompt too long.
		read.Kind = engines.LogWorkerGone
	case slices.Contains(failures, msg) && strings.Contains(msg+values["error"], "terminated"):
		read.Kind = engines.LogWorkerEnded
	case strings.HasPrefix(msg, "starting ") && strings.Contains(values["cmd"], " --model "):
		read.Kind, read.Command = engines.LogLoading, strings.Fields(values["cmd"])
	case msg == "load" && values["request"] != "" && !strings.Contains(values["request"], "Operation:close"):
		read.Settings, read.Options = loadSettings(values["request"]), loadFlags(values["request"])
	case strings.Contains(msg, " started in "):
		read.Kind = engines.LogLoaded
		_, seconds, _ := strings.Cut(strings.TrimSuffix(msg, " seconds"), " started in ")
		read.Fact.Ms = 1000 * engines.Decimal(seconds)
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

// loadFlags has the options of the same request, as NAME=value.
func loadFlags(request string) []string {
	var flags []string
	for _, m := range loadOption().FindAllStringSubmatch(request, -1) {
		name, value := m[1], m[2]
		if value == "[]" { // no layer on any GPU
			value = "0"
		}
		flags = append(flags, name+"="+value)
	}
	return flags
}
