package engines

import (
	"strconv"
	"strings"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// LogReader is an Engine that understands its server's log.
type LogReader interface {
	// ReadLog reports false for a line that it does not know. Logs can hold
	// prompts, so a line is only ever kept because its shape is known.
	ReadLog(line string) (LogLine, bool)
}

// LogRelay is an Engine that copies its workers' output in blocks, so that a line of its own can land inside one of theirs.
type LogRelay interface {
	// CutOwnLine splits off the server's own line, if the text ends with one.
	CutOwnLine(text string) (before, own string, found bool)
}

// LogKind is what a line tells.
type LogKind int

// The kinds of line.
const (
	// LogPlain tells nothing but its text.
	LogPlain LogKind = iota
	// LogGPUFull is a failure to get GPU memory, and LogRecovered a retry that needs less.
	LogGPUFull
	LogRecovered
	// LogLoading is the start of a worker or of a model's load.
	LogLoading
	LogLoaded
	// LogWorkerEnded is a worker's end that its server did not ask for.
	LogWorkerEnded
	// LogWorkerGone is a worker's end that its server may have brought about itself.
	LogWorkerGone
)

// LogLine is a line that an engine understood.
type LogLine struct {
	Kind LogKind
	// Text is what may be shown of it; empty for nothing.
	Text string
	// Fact is what it tells the monitor; its Kind is empty for nothing.
	Fact sample.LogFact
	// Heading is set where Fact has only the slot and task of the lines that follow, and Continues on those.
	Heading, Continues bool
	// Uptime is how long its process had run when it wrote the line; zero where the line does not tell.
	Uptime time.Duration
	// Command and Settings are those of a worker that is starting.
	Command  []string
	Settings *sample.Settings
	// Options are what a worker is told besides its command line, as NAME=value.
	Options []string
}

// ReadLog tries every engine, since one server's log holds the lines of the others that it runs.
func ReadLog(all []Engine, line string) (LogLine, bool) {
	if strings.Contains(line, "\x1b") {
		line = text.Clean(line)
	}
	for _, engine := range all {
		if reader, ok := engine.(LogReader); ok {
			if read, ok := reader.ReadLog(line); ok {
				return read, true
			}
		}
	}
	return LogLine{}, false
}

// Decimal reads a number from a log. Anything else, or one that no log can hold, is zero.
func Decimal(digits string) float64 {
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	plausible := n >= 0 && n <= 1e12 // and not NaN
	if err != nil || !plausible {
		return 0
	}
	return n
}

// Count is Decimal for a whole number.
func Count(digits string) int64 { return int64(Decimal(digits)) }

var gpuFull = text.Pattern(`(?i)(?:cuda|hip|musa)Malloc\w* failed: out of memory|\b(?:CUDA|ROCm|HIP|MUSA)(?: error:)? out of memory|` +
	`CUBLAS_STATUS_ALLOC_FAILED|ErrorOutOfDeviceMemory|OUT_OF_DEVICE_MEMORY|CommandBufferCallbackErrorOutOfMemory|` +
	`Device memory allocation of size \d+ failed|(?:unable|failed) to allocate (?:CUDA|ROCm|Vulkan|Metal|MTL|SYCL)\d* buffer`)

// GPUFull reports whether a line of a known shape says that a GPU had no memory left.
func GPUFull(line string) bool {
	// Without pinned host memory a server only runs slower.
	return gpuFull().MatchString(line) && !strings.Contains(line, "pinned memory")
}

// Cataloguer is an Engine whose models' names are kept in files beside their weights.
type Cataloguer interface {
	// Catalogue is the folders of those files, or none if the weights are not in such a store.
	// The pattern matches them within each, as fs.Glob does.
	Catalogue(weights string) (dirs []string, pattern string)
	// ShortName stands for the model's name where the catalogue cannot be read.
	ShortName(weights string) string
	// NameIn is the name that a file, at this path in the catalogue, gives to the weights, or empty.
	NameIn(path string, content []byte, weights string) string
}
