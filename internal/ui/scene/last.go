package scene

import (
	"maps"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// Reading is a figure together with its mark, so that an estimate stays one for as long as it is shown.
type Reading struct {
	Value     *float64
	Estimated bool
}

// Last are a server's figures that come now and then, and stay on screen in between.
type Last struct{ Stream, Prompt, TTFT Reading }

// LastOf are the last figures of a server.
func (s *Scene) LastOf(server *monitor.Server) Last { return s.onScreen().last[timeline.KeyOf(server)] }

func (s *Scene) keepLast(snapshot *monitor.Snapshot) {
	servers := snapshot.Servers
	if len(s.kept.last) > 2*len(servers)+16 {
		maps.DeleteFunc(s.kept.last, func(key timeline.Key, _ Last) bool {
			return !slices.ContainsFunc(servers, func(server monitor.Server) bool { return timeline.KeyOf(&server) == key })
		})
	}
	for i := range servers {
		server := &servers[i]
		key := timeline.KeyOf(server)
		last, seen := s.kept.last[key]
		if !seen && s.Recorded { // a seek passes over the rounds that had them
			last.Prompt = s.recent(key, timeline.Prompt)
			last.TTFT = s.recent(key, timeline.TTFT)
		}
		last.Stream.keep(server.StreamTokS, slices.Contains(server.Estimated, monitor.FigureStreamTokS))
		last.Prompt.keep(server.PromptTokS, slices.Contains(server.Estimated, monitor.FigurePromptTokS))
		last.TTFT.keep(server.TTFTMs, slices.Contains(server.Estimated, monitor.FigureTTFTMs))
		if server.State == monitor.Down {
			last = Last{}
		}
		s.kept.last[key] = last
	}
}

func (r *Reading) keep(value *float64, estimated bool) {
	if value != nil && *value > 0 {
		*r = Reading{value, estimated}
	}
}

// recent is the newest reading of the last five minutes. The timeline keeps no marks, so it counts as an estimate.
func (s *Scene) recent(key timeline.Key, metric timeline.Metric) Reading {
	values := s.Past.Read(key, metric, columnEnd(s.Latest.Time, time.Second), time.Second, 300)
	for _, v := range slices.Backward(values) {
		if v.Max > 0 {
			return Reading{&v.Max, true}
		}
	}
	return Reading{}
}
