package ceiling

import "math"

// Reach is the share of its ceiling that one stream of a model has reached on a machine.
type Reach struct {
	// ReadsRAM is false for a model that was wholly on GPUs.
	ReadsRAM  bool    `json:"reads_ram,omitempty"`
	StepBytes float64 `json:"step_bytes"`
	Share     float64 `json:"share"`
}

// Reach compares a speed at a depth with the ceiling there. It is nil where the ceiling is not certain.
func (t *Trace) Reach(depth int64, tokS float64) *Reach {
	p := t.Placement
	step := p.Step(Load{Streams: 1, Depths: []int64{depth}}, t.Speeds)
	drafts := t.Yield > 1 || p.Model.Settings.Speculative
	if !step.Timed || drafts || t.RoughSize || tokS <= 0 {
		return nil
	}
	return &Reach{
		ReadsRAM:  p.RAM.Read(),
		StepBytes: math.Round(p.Step(Load{Streams: 1}, t.Speeds).Bytes),
		Share:     rounded(tokS * step.Seconds()),
	}
}

// reach is that of the model most like this one that has run here; zero if none has. A small model
// spends more of its time on other things than reading, so one of a very different size does not count.
func (m Machine) reach(readsRAM bool, stepBytes float64) float64 {
	const mostTimes = 4
	share, nearest := 0.0, float64(mostTimes)
	for _, r := range m.Reached {
		times := max(r.StepBytes/stepBytes, stepBytes/r.StepBytes)
		if r.ReadsRAM == readsRAM && times <= nearest {
			share, nearest = r.Share, times
		}
	}
	return share
}
