package replay

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// Summary is the charts and events of a time gone by.
type Summary struct {
	Timeline *timeline.Timeline
	Events   []monitor.Event
	Day
}

// reach is as far back as a timeline goes.
const reach = 7 * 24 * time.Hour

// Summary covers the week up to now, with reboots up to the current boot and the spans when
// nothing was recorded. Its day is that of now, in now's zone.
func (r *Recording) Summary(ctx context.Context, now time.Time, current Boot) Summary {
	today := newDaySum(now)
	all, covered := r.summary(ctx, len(r.files), now, today)
	all.Day = today.day()
	covered.Boots = append(covered.Boots, current)
	// The last gap's message gives the time of its end, as "now" would not stay true on a screen.
	unseen := r.gaps(covered.Stretches, current.Host, time.Time{}, stretch{First: now, Last: now})
	all.Events = latest(Join(Join(all.Events, reboots(covered.Boots)), unseen))
	return all
}

// summary is what the monitor told of the first n files, and what they cover.
func (r *Recording) summary(ctx context.Context, n int, now time.Time, today *daySum) (all Summary, covered coverage) {
	all.Timeline = &timeline.Timeline{}
	for i := 0; i < n && ctx.Err() == nil; i++ {
		// Samples dated in the future would push the present out of the charts.
		began := r.files[i].Began
		if began.After(now) || began.Before(now.Add(-reach-time.Hour)) {
			continue
		}
		ofToday := r.reaches(i, today.midnight)
		d := r.digest(ctx, i, ofToday)
		if ofToday {
			today.add(d.ledger)
		}
		var t timeline.Timeline
		if t.UnmarshalBinary(d.Timeline) == nil {
			all.Timeline.Merge(&t)
		}
		all.Events = latest(Join(all.Events, d.Events))
		covered.add(d.coverage)
	}
	return all, covered
}

// Packed is one host's Summary on its way to another machine.
type Packed struct {
	Timeline []byte          `json:"timeline"`
	Events   []monitor.Event `json:"events"`
	Day
}

// Pack takes the part of s that tells of host, under the name that the other
// machine knows it by. The timeline is moved by skew here, as it travels as bytes.
func (s Summary) Pack(host, name string, skew time.Duration) (p Packed) {
	if s.Timeline != nil {
		p.Timeline, _ = s.Timeline.Moved(host, name, skew).MarshalBinary()
	}
	p.Events = slices.DeleteFunc(slices.Clone(s.Events), func(e monitor.Event) bool { return e.Host != host })
	for i := range p.Events {
		p.Events[i].MoveTo(name)
	}
	p.Day = s.renamed(host, name)
	return p
}

// Unpack leaves the charts empty if they come from a version with another format for them.
func (p Packed) Unpack() Summary {
	s := Summary{&timeline.Timeline{}, p.Events, p.Day}
	_ = s.Timeline.UnmarshalBinary(p.Timeline)
	return s
}
