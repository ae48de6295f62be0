package past

import (
	"slices"
	"strings"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// Packed is one host's Summary on its way to another machine.
type Packed struct {
	Timeline []byte          `json:"timeline"`
	Events   []monitor.Event `json:"events"`
}

// Pack takes the part of s that tells of host, under the name that the other
// machine knows it by. The timeline is moved by skew here, as it travels as bytes.
func (s Summary) Pack(host, name string, skew time.Duration) (p Packed) {
	if s.Timeline != nil {
		p.Timeline, _ = s.Timeline.Moved(host, name, skew).MarshalBinary()
	}
	p.Events = slices.DeleteFunc(slices.Clone(s.Events), func(e monitor.Event) bool { return e.Host != host })
	for i := range p.Events {
		e := &p.Events[i]
		if e.Host = name; e.ServerID != nil {
			e.ServerID = new(name + strings.TrimPrefix(*e.ServerID, host))
		}
	}
	return p
}

// Unpack leaves the charts empty where they come from a version that keeps them otherwise.
func (p Packed) Unpack() Summary {
	s := Summary{&timeline.Timeline{}, p.Events}
	_ = s.Timeline.UnmarshalBinary(p.Timeline)
	return s
}
