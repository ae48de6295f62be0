package fit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// A busy server is watched for this many rounds, so that its speed is a mean.
const watchRounds = 4

// Explanation is a line of `llmtop why --json`: one model's time, and the set-up that a bug report needs.
type Explanation struct {
	Schema   int      `json:"schema"`
	ServerID string   `json:"server_id"`
	Server   string   `json:"server"`
	Version  *string  `json:"version"`
	Model    string   `json:"model"`
	Quant    *string  `json:"quant"`
	Flags    []string `json:"flags"`
	// Hardware names the host's GPUs and RAM.
	Hardware    []string `json:"hardware"`
	GPUShare    *float64 `json:"gpu_share"`
	CeilingTokS *float64 `json:"ceiling_tok_s"`
	ceiling.Why
	Verdict *sample.Note `json:"verdict"`
}

// Watch reads a few more snapshots while they can add to the explanation, and returns the last one.
func Watch(ctx context.Context, s monitor.Snapshot, snapshots <-chan monitor.Snapshot) monitor.Snapshot {
	for range watchRounds {
		if !slices.ContainsFunc(s.Servers, needsMoreRounds) {
			break
		}
		select {
		case <-ctx.Done():
			return s
		case next, ok := <-snapshots:
			if !ok {
				return s
			}
			s = next
		}
	}
	return s
}

func needsMoreRounds(e monitor.Server) bool {
	explained := slices.ContainsFunc(e.Notes, func(n sample.Note) bool { return n.Code == sample.NoteNoCeiling })
	shapeAwaited := e.Model != nil && e.StepBytes == nil && !explained
	// It takes some rounds to be sure that a GPU is unused.
	besideGPU := e.GPUShare != nil && *e.GPUShare == 0
	return e.State == monitor.Busy || shapeAwaited || besideGPU
}

// Explain has an explanation for each loaded model.
func Explain(s monitor.Snapshot) []Explanation {
	var out []Explanation
	for _, e := range s.Servers {
		if e.Model == nil {
			continue
		}
		x := Explanation{
			Schema: monitor.Schema, ServerID: e.ID, Server: e.Name, Version: e.Version, Model: *e.Model, Quant: e.Quant,
			Flags: e.Flags, Hardware: hardware(s.Hosts, e.Host), GPUShare: e.GPUShare, CeilingTokS: e.CeilingTokS, Verdict: e.Verdict,
		}
		if e.Trace != nil {
			x.Why = e.Trace.Why()
		} else {
			x.Why = untraced(e)
		}
		out = append(out, x)
	}
	return out
}

// NoModel says why a snapshot has nothing to explain.
func NoModel(s monitor.Snapshot) error {
	for _, e := range s.Servers {
		if e.Problem != nil {
			return fmt.Errorf("%s: %s", e.Name, *e.Problem)
		}
	}
	if len(s.Servers) == 0 {
		return errors.New("no server was found: name one, or see llmtop doctor")
	}
	return errors.New("no model is loaded: ask again during a reply")
}

// untraced stands in for the costs of a model whose devices or size are not known.
func untraced(e monitor.Server) ceiling.Why {
	why := ceiling.Why{Costs: []ceiling.Cost{}, Streams: float64(max(1, maybe.Value(e.SlotsBusy))), Notes: slices.Clone(e.Notes)}
	if maybe.Value(e.StreamTokS) > 0 {
		why.TokenMs = new(1000 / *e.StreamTokS)
	}
	why.Notes = append(why.Notes, sample.Note{
		Code:    sample.NoteNoCeiling,
		Message: "Its time cannot be divided: that takes a loaded model whose size and devices llmtop can read, here or over ssh://.",
	})
	return why
}

func hardware(hosts []monitor.Host, name string) []string {
	parts := []string{}
	add := func(device string, bytes *int64, b *monitor.Bandwidth) {
		if bytes != nil {
			device += ", " + format.Size(*bytes)
		}
		if b != nil {
			device += fmt.Sprintf(", %s GB/s (%s)", format.Number(b.GBs), b.Source)
		}
		parts = append(parts, device)
	}
	for _, h := range hosts {
		if h.Name != name {
			continue
		}
		for _, g := range h.GPUs {
			add(g.Name, g.MemoryTotalBytes, g.Bandwidth)
		}
		add("RAM", h.MemoryTotalBytes, h.Bandwidth)
	}
	return parts
}

// Text is plain, so that it can be pasted into a bug report.
func (x Explanation) Text() string {
	const width = 20
	var b strings.Builder
	fmt.Fprintf(&b, "%s on %s: %s\n", x.Model, x.Server, x.pace())
	for _, cost := range x.Costs {
		bar := strings.Repeat("█", max(1, int(math.Round(cost.Share*width))))
		fmt.Fprintf(&b, "\n  %9s %4s  %s %s\n", format.Latency(cost.Ms), format.Fraction(cost.Share), bar, cost.Title)
		fmt.Fprintf(&b, "%18s%s\n", "", cost.Fix)
	}
	b.WriteString("\n")
	if x.Verdict != nil {
		fmt.Fprintf(&b, "  %s\n", x.Verdict.Message)
	}
	for _, note := range x.Notes {
		fmt.Fprintf(&b, "  %s\n", note.Message)
	}
	row := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&b, "  %-9s %s\n", label, text)
		}
	}
	row("version", maybe.Value(x.Version))
	row("quant", maybe.Value(x.Quant))
	row("on GPUs", maybe.Format(x.GPUShare, format.Fraction, ""))
	row("hardware", strings.Join(x.Hardware, "; "))
	row("flags", strings.Join(x.Flags, " "))
	return b.String()
}

func (x Explanation) pace() string {
	text := "not generating"
	if x.TokenMs != nil && *x.TokenMs > 0 {
		text = fmt.Sprintf("%s a token (%s tok/s), %s", format.Latency(*x.TokenMs), format.Number(1000 / *x.TokenMs),
			format.Plural(int64(math.Round(x.Streams)), "stream"))
	}
	if x.CeilingTokS != nil {
		text += ", ceiling " + format.Number(*x.CeilingTokS) + " tok/s"
	}
	return text
}
