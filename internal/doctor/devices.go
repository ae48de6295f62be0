package doctor

import (
	"fmt"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/probe/bandwidth"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

func checkDevices(s monitor.Snapshot) (findings []finding) {
	for _, h := range s.Hosts {
		if h.Problem != nil {
			continue
		}
		on := ""
		if len(s.Hosts) > 1 {
			on = " on " + h.Name
		}
		findings = append(findings, checkHostDevices(&h, on)...)
	}
	if _, err := bandwidth.Saved(); err != nil {
		findings = append(findings, finding{lacks, "saved bandwidth", err.Error(), nil})
	}
	return findings
}

func checkHostDevices(h *monitor.Host, on string) (findings []finding) {
	unread := slices.IndexFunc(h.Notes, func(n sample.Note) bool { return n.Code == sample.NoteNoGPUReading })
	switch {
	case unread >= 0:
		findings = append(findings, finding{lacks, "GPUs" + on, h.Notes[unread].Message, nil})
	case len(h.GPUs) == 0:
		findings = append(findings, finding{works, "GPUs" + on, "none", nil})
	}
	for _, g := range h.GPUs {
		findings = append(findings, checkGPU(&g, fmt.Sprintf("GPU %d%s, %s", g.Index, on, g.Name)))
	}
	modelsInRAM := !slices.ContainsFunc(h.GPUs, func(g monitor.GPU) bool { return g.ForModels })
	if unread < 0 && modelsInRAM {
		findings = append(findings, checkBandwidth("RAM"+on, h.Bandwidth, "Run llmtop bandwidth --device cpu, or pass --bandwidth GBS."))
	}
	return findings
}

func checkGPU(g *monitor.GPU, name string) finding {
	measure := fmt.Sprintf("llmtop bandwidth --device %d", g.Index)
	switch {
	case g.Measurable && !g.ForModels && g.Bandwidth == nil:
		return finding{works, name, "if you run models on it, " + measure + " gives them a ceiling", nil}
	case g.Measurable:
		return checkBandwidth(name, g.Bandwidth, "Run "+measure+", or pass --bandwidth GBS.")
	}
	return checkBandwidth(name, g.Bandwidth, "It cannot be measured: pass its figure with --bandwidth GBS.")
}

func checkBandwidth(device string, b *monitor.Bandwidth, fix string) finding {
	fixes := []string{fix}
	switch {
	case b == nil:
		return finding{lacks, device, "its bandwidth is not known, so there is no ceiling", fixes}
	case b.Busy:
		return finding{lacks, device, fmt.Sprintf("%s GB/s, measured on a busy machine and so too low", format.Number(b.GBs)), []string{"Run llmtop bandwidth again when the machine is quiet."}}
	case b.MeasuredAt != nil:
		return finding{works, device, fmt.Sprintf("%s GB/s, measured on %s", format.Number(b.GBs), b.MeasuredAt.Local().Format(time.DateOnly)), nil}
	case b.Source == sample.Datasheet:
		return finding{lacks, device, fmt.Sprintf("%s GB/s by its data sheet, which no kernel reaches", format.Number(b.GBs)), fixes}
	}
	return finding{works, device, fmt.Sprintf("%s GB/s, from --bandwidth", format.Number(b.GBs)), nil}
}
