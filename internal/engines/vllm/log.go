package vllm

import (
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/text"
)

// Only a line that begins with the error: requests are logged with their prompts. SGLang's are the same.
var errorLine = text.Pattern(`^(?:\([\w =]+\) )?(?:\[rank\d+\]: )?(?:ERROR [\d :-]+ (?:\[[\w./]+:\d+\] )?)?` +
	`((?:torch\.(?:cuda\.)?OutOfMemoryError: |(?:RuntimeError|torch\.AcceleratorError): (?:CUDA|HIP) (?:error: )?out of memory|` +
	`ValueError: (?:No available memory for the cache blocks|Free memory on device )).*)`)

// ReadLog implements engines.LogReader.
func (Engine) ReadLog(line string) (engines.LogLine, bool) {
	// Most lines of a busy log come this way, and the pattern is slow.
	if !strings.Contains(line, "Error: ") {
		return engines.LogLine{}, false
	}
	m := errorLine().FindStringSubmatch(line)
	if m == nil {
		return engines.LogLine{}, false
	}
	return engines.LogLine{Kind: engines.LogGPUFull, Text: m[1]}, true
}
