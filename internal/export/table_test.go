package export

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func TestTableSaysEachThingOnce(t *testing.T) {
	notes := []sample.Note{{Message: "Start it with --metrics."}}
	s := monitor.Snapshot{Time: time.Unix(1e9, 0), Servers: []monitor.Server{
		{Name: "a", State: monitor.Busy, Model: new("模型"), DecodeTokS: new(12.34), Estimated: []monitor.Figure{"decode_tok_s"}, Notes: notes},
		{Name: "b", State: monitor.Up, Queued: new(int64(2)), Notes: notes},
	}}
	for hours := 5; hours >= 0; hours-- {
		s.Events = append(s.Events, monitor.Event{Time: s.Time.Add(time.Duration(-hours) * time.Hour), Message: fmt.Sprint("kill ", hours), PostMortem: &monitor.PostMortem{}})
	}
	var b strings.Builder
	if err := Table(&b, s); err != nil {
		t.Fatal(err)
	}
	events, ok := strings.CutPrefix(b.String(), `SERVER  MODEL  STATE  TOK/S  SLOTS  QUEUE  CPU  RAM
a       模型   busy   ~12.3      -      -    -    -
b       -      up         -      -      2    -    -
a, b: Start it with --metrics.
Earlier kills (2): llmtop events
`)
	if !ok || strings.Count(events, "\n") != 4 || !strings.HasSuffix(events, "kill 0\n") {
		t.Error(b.String())
	}
}

func TestTableNamesAnEventsHostAmongSeveral(t *testing.T) {
	s := monitor.Snapshot{Hosts: []monitor.Host{{Name: "a"}, {Name: "b"}}, Events: []monitor.Event{{Kind: "crash", Host: "b", Message: "it ended"}}}
	var b strings.Builder
	if err := Table(&b, s); err != nil || !strings.HasSuffix(b.String(), " crash on b: it ended\n") {
		t.Error(b.String(), err)
	}
}

func TestTableMarksEveryEstimateAndHasTheCeilingOfAllStreams(t *testing.T) {
	s := monitor.Snapshot{Servers: []monitor.Server{{
		Name: "a", Model: new("m"), State: monitor.Busy, DecodeTokS: new(150.0), CeilingTokS: new(50.0), CeilingAllTokS: new(190.0),
		SlotsBusy: new(int64(4)), GPUMemoryBytes: new(int64(2 << 30)), Estimated: []monitor.Figure{monitor.FigureSlotsBusy, monitor.FigureGPUMemoryBytes},
	}}}
	var b strings.Builder
	const want = `SERVER  MODEL  STATE  TOK/S  CEILING  SLOTS  CPU  RAM   VRAM
a       m      busy   150.0    190.0     ~4    -    -  ~2.0G
`
	if err := Table(&b, s); err != nil || b.String() != want {
		t.Error(b.String(), err)
	}
}
