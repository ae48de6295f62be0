package fit

import (
	"fmt"
	"math"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/text/format"
)

const barWidth = 48

// Text is the answer for people.
func (a Answer) Text() string {
	var b strings.Builder
	name := a.Model
	if a.Quant != nil {
		name += " (" + *a.Quant + ")"
	}
	verdict := "fits"
	if !a.Fits {
		verdict = "does not fit"
	}
	fmt.Fprintf(&b, "%s %s: it needs about %s with a context of %s in %s.\n",
		name, verdict, format.Size(a.TotalBytes), a.tokens(a.Context), a.CacheType)
	for _, u := range a.Devices {
		writeDevice(&b, u)
	}
	b.WriteString("\n")
	row := func(label, text string) { fmt.Fprintf(&b, "%-16s %s\n", label, text) }
	if len(a.Devices) > 1 {
		row("on GPUs", a.offload())
	}
	row("largest context", a.largestContext())
	if a.ExpectedTokS != nil && a.Fits {
		row("expected speed", a.speed())
	}
	label := "command"
	if !a.Fits {
		label = "what would fit"
	}
	row(label, maybe.Or(a.Command, "nothing: it takes a smaller quant or more memory"))
	for _, command := range a.Alternatives {
		row("or", command)
	}
	if len(a.Notes) > 0 {
		b.WriteString("\n")
	}
	for _, note := range a.Notes {
		b.WriteString(note.Message + "\n")
	}
	return b.String()
}

func (a Answer) offload() string {
	text := fmt.Sprintf("%d of %d layers", a.GPULayers, a.Layers)
	if a.ExpertLayersInRAM > 0 {
		text += fmt.Sprintf(", less the experts of %d", a.ExpertLayersInRAM)
	}
	return text + ": " + format.Fraction(a.GPUShare) + " of the weights"
}

func (a Answer) largestContext() string {
	if a.MaxContext == 0 {
		return "none"
	}
	return a.tokens(a.MaxContext)
}

func (a Answer) tokens(context int64) string {
	if a.ContextParts > 1 {
		return fmt.Sprintf("%d tokens (%d for each of %d slots)", context, context/a.ContextParts, a.ContextParts)
	}
	return fmt.Sprintf("%d tokens", context)
}

func (a Answer) speed() string {
	ceilingTokS := format.Number(*a.CeilingTokS)
	if a.ExpectedRange != nil {
		return fmt.Sprintf("%s to %s tok/s, of a ceiling of %s; %s of that with a full context",
			format.Number(a.ExpectedRange[0]), format.Number(a.ExpectedRange[1]), ceilingTokS, format.Fraction(*a.FullTokS / *a.ExpectedTokS))
	}
	return fmt.Sprintf("~%s tok/s, and ~%s with a full context: models here have reached %s of the ceiling, which is %s",
		format.Number(*a.ExpectedTokS), format.Number(*a.FullTokS), format.Fraction(*a.ExpectedTokS / *a.CeilingTokS), ceilingTokS)
}

// writeDevice draws a stacked bar. What does not fit is past its end, where a mark shows the device's size.
func writeDevice(b *strings.Builder, u ceiling.Use) {
	name := u.Name
	if u.GPU != nil {
		name = strings.TrimSuffix(fmt.Sprintf("GPU %d, %s", *u.GPU, u.Name), ", GPU")
	}
	fmt.Fprintf(b, "\n%s, %s", name, format.Size(u.CapacityBytes))
	if u.Shared {
		b.WriteString(", shared with the CPU")
	}
	if u.ShortBytes > 0 {
		fmt.Fprintf(b, ": %s short", format.Size(u.ShortBytes))
	}
	segments := []struct {
		glyph, label string
		bytes        int64
	}{
		{"█", "weights", u.WeightsBytes},
		{"▓", "KV cache", u.KVBytes},
		{"▒", "buffers", u.BufferBytes},
		{"░", "others", u.OtherBytes},
		{"·", "free", u.FreeBytes},
	}
	total := float64(max(1, u.Bytes()+u.OtherBytes+u.FreeBytes))
	cell := func(bytes int64) int { return int(math.Round(float64(bytes) / total * barWidth)) }
	var cells, legend []string
	var sum int64
	for _, s := range segments {
		if s.bytes == 0 {
			continue
		}
		sum += s.bytes
		for len(cells) < cell(sum) {
			cells = append(cells, s.glyph)
		}
		legend = append(legend, s.glyph+" "+s.label+" "+format.Size(s.bytes))
	}
	if u.ShortBytes > 0 {
		cells[min(cell(u.CapacityBytes), len(cells)-1)] = "│"
	}
	fmt.Fprintf(b, "\n  %s\n  %s\n", strings.Join(cells, ""), strings.Join(legend, "  "))
}
