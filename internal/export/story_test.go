package export_test

import (
	"strings"
	"testing"

	"llmtop/internal/export"
	"llmtop/internal/monitor"
)

func TestALoneMemoryReadingIsToldOnce(t *testing.T) {
	story := export.Story(monitor.Event{PostMortem: &monitor.PostMortem{Memory: []monitor.MemoryPoint{{Bytes: 137 << 20}}}})
	if strings.Count(story, "137 MiB") != 1 {
		t.Error(story)
	}
}
