package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/probe/bandwidth"
	"llmtop/internal/sample"
)

func checkDevices(_ context.Context, s monitor.Snapshot) (findings []finding) {
	for _, h := range s.Hosts {
		if h.Problem != nil {
			continue
		}
		on := ""
		if len(s.Hosts) > 1 {
			on = " on " + h.Name
		}
		if i := slices.IndexFunc(h.Notes, func(n sample.Note) bool { return n.Code == sample.NoteNoGPUReading }); i >= 0 {
			findings = append(findings, finding{lacks, "GPUs" + on, h.Notes[i].Message, nil})
		} else if len(h.GPUs) == 0 {
			findings = append(findings, finding{works, "GPUs" + on, "none from NVIDIA or AMD", nil}, checkBandwidth("RAM"+on, h.Bandwidth))
		}
		for _, g := range h.GPUs {
			findings = append(findings, checkBandwidth(fmt.Sprintf("GPU %d%s, %s", g.Index, on, g.Name), g.Bandwidth))
		}
	}
	if _, err := bandwidth.Saved(); err != nil {
		findings = append(findings, finding{lacks, "saved bandwidth", err.Error(), nil})
	}
	return findings
}

func checkBandwidth(device string, b *monitor.Bandwidth) finding {
	fixes := []string{"Run llmtop bandwidth for RAM or an NVIDIA GPU, or pass --bandwidth GBS."}
	switch {
	case b == nil:
		return finding{lacks, device, "its bandwidth is not known, so there is no ceiling", fixes}
	case b.Busy:
		return finding{lacks, device, fmt.Sprintf("%.1f GB/s, measured on a busy machine and so too low", b.GBs), []string{"Run llmtop bandwidth again when the machine is quiet."}}
	case b.MeasuredAt != nil:
		return finding{works, device, fmt.Sprintf("%.1f GB/s, measured on %s", b.GBs, b.MeasuredAt.Local().Format(time.DateOnly)), nil}
	case b.Source == sample.Datasheet:
		return finding{lacks, device, fmt.Sprintf("%.1f GB/s by its data sheet, which no kernel reaches", b.GBs), fixes}
	}
	return finding{works, device, fmt.Sprintf("%.1f GB/s, from --bandwidth", b.GBs), nil}
}
