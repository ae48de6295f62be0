// Package timeline keeps the past of each server's figures in bounded memory, as
// minima and maxima at several resolutions: gaps stay gaps, and spikes survive.
package timeline

import (
	"math"
	"slices"
	"strconv"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// Metric is a figure whose past is kept. The numbers are stored: only add at the end.
type Metric uint8

// The metrics, in the units of monitor.Server.
const (
	Decode Metric = iota
	Prompt
	SlotsBusy
	Queued
	Memory
	GPUMemory
	// Ceiling is what all streams together would make at the bandwidth's limit.
	Ceiling
	BandwidthUsed
	KVUsed
	TTFT
	CPU
	// Sweeping is 1 while llmtop's own load runs, and a gap otherwise.
	Sweeping
	// Power is a GPU's, in watts.
	Power
	metrics
)

// maxEntries bounds the entries kept; the one seen longest ago makes room.
const maxEntries = 512

// Key names an entry: a server and one of its models, or none.
type Key struct{ Server, Model string }

// HostKey is the key of a machine's own figures, CPU and Memory. No server has an empty name.
func HostKey(host string) Key { return Key{Server: host + "/"} }

// GPUKey is the key of a GPU's figures: CPU for its load, Memory and Power.
func GPUKey(host string, index int) Key { return Key{Server: host + "//" + strconv.Itoa(index)} }

// KeyOf is the key of a snapshot's entry.
func KeyOf(s *monitor.Server) Key {
	if s.Model == nil {
		return Key{Server: s.ID}
	}
	return Key{s.ID, *s.Model}
}

type entry struct {
	model string
	// seen is the last second with a reading.
	seen   int64
	series [metrics][len(tiers)]series
}

// Timeline is the past of all entries. Its zero value is empty and ready; it is
// not safe for concurrent use.
type Timeline struct {
	servers map[string][]*entry
	entries int
	last    time.Time
}

// Add notes a snapshot, whose figures hold for the time since the one before.
// When that was more than three intervals ago, the time between stays a gap.
func (t *Timeline) Add(s *monitor.Snapshot, interval time.Duration) {
	now := s.Time.Round(0) // by the wall clock, which counts a suspended machine's sleep
	since := t.last
	d := now.Sub(since)
	if d < 0 || d > 3*interval {
		since = now.Add(-interval)
	}
	t.last = now
	to := now.Unix() + 1
	from := min(since.Unix()+1, to-1)
	if from < 0 {
		return
	}
	for i := range s.Servers {
		t.entry(KeyOf(&s.Servers[i])).add(from, to, codes(&s.Servers[i]))
	}
	for _, h := range s.Hosts {
		if h.MemoryUsedBytes != nil {
			t.entry(HostKey(h.Name)).add(from, to, [metrics]code{CPU: known(h.CPUPercent), Memory: known(h.MemoryUsedBytes)})
		}
		for _, g := range h.GPUs {
			figures := [metrics]code{CPU: known(g.BusyPercent), Memory: known(g.MemoryUsedBytes), Power: known(g.PowerWatts)}
			t.entry(GPUKey(h.Name, g.Index)).add(from, to, figures)
		}
	}
}

// add notes figures that held for the seconds from..to.
func (e *entry) add(from, to int64, figures [metrics]code) {
	e.seen = to - 1
	for m, c := range figures {
		if c == none {
			continue
		}
		for j, tier := range tiers {
			e.series[m][j].add(from/tier.seconds, (to-1)/tier.seconds+1, bucket{c, c}, tier.buckets)
		}
	}
}

func codes(s *monitor.Server) [metrics]code {
	c := [metrics]code{
		Decode: known(s.DecodeTokS), Prompt: known(s.PromptTokS),
		SlotsBusy: known(s.SlotsBusy), Queued: known(s.Queued),
		Memory: known(s.MemoryBytes), GPUMemory: known(s.GPUMemoryBytes),
		Ceiling: known(CeilingOf(s)), BandwidthUsed: known(s.BandwidthUsedGBs),
		KVUsed: known(s.KVUsed), TTFT: known(s.TTFTMs), CPU: known(s.CPUPercent),
	}
	if s.Sweeping {
		c[Sweeping] = encode(1)
	}
	return c
}

// CeilingOf is the Ceiling of an entry: that of one stream while there is none.
func CeilingOf(s *monitor.Server) *float64 {
	if s.DecodeTokS != nil && s.CeilingUsed != nil && *s.DecodeTokS > 0 && *s.CeilingUsed > 0 {
		return new(*s.DecodeTokS / *s.CeilingUsed)
	}
	return s.CeilingTokS
}

func known[T int64 | float64](v *T) code {
	if v == nil {
		return none
	}
	return encode(float64(*v))
}

func (t *Timeline) entry(k Key) *entry {
	for _, e := range t.servers[k.Server] {
		if e.model == k.Model {
			return e
		}
	}
	if t.servers == nil {
		t.servers = map[string][]*entry{}
	}
	if t.entries == maxEntries {
		t.dropOldest()
	}
	e := &entry{model: k.Model}
	t.servers[k.Server] = append(t.servers[k.Server], e)
	t.entries++
	return e
}

func (t *Timeline) dropOldest() {
	var id string
	at := -1
	for server, entries := range t.servers {
		for i, e := range entries {
			if at < 0 || e.seen < t.servers[id][at].seen {
				id, at = server, i
			}
		}
	}
	t.servers[id] = append(t.servers[id][:at], t.servers[id][at+1:]...)
	if len(t.servers[id]) == 0 {
		delete(t.servers, id)
	}
	t.entries--
}

// Merge adds all of o. The order of merges does not matter, nor does merging twice.
func (t *Timeline) Merge(o *Timeline) {
	for server, entries := range o.servers {
		for _, from := range entries {
			e := t.entry(Key{server, from.model})
			e.seen = max(e.seen, from.seen)
			for m := range e.series {
				for j, tier := range tiers {
					e.series[m][j].merge(from.series[m][j], tier.buckets)
				}
			}
		}
	}
}

// Range is the least and the greatest value in a span of time.
type Range struct {
	Min, Max float64
	// Known is false for a gap.
	Known bool
}

// Read gives n spans of one step each, of which the last ends at end. An entry
// takes in the times when its server had no model, and one with no model takes in
// all of its server's, so that a chart goes on over a load and a death.
func (t *Timeline) Read(k Key, m Metric, end time.Time, step time.Duration, n int) []Range {
	out := make([]Range, n)
	parts := slices.DeleteFunc(slices.Clone(t.servers[k.Server]), func(e *entry) bool { return !e.holds(k, m) })
	if len(parts) == 0 {
		return out
	}
	at := end.Add(-time.Duration(n) * step)
	for i := range out {
		from := at.Unix()
		at = at.Add(step)
		var b bucket
		for _, e := range parts {
			b = b.with(e.over(m, from, max(at.Unix(), from+1)))
		}
		out[i] = Range{b.Lo.value(), b.Hi.value(), b.Hi != none}
	}
	return out
}

// over joins the seconds from..to, in the finest tier that reaches back to them.
func (e *entry) over(m Metric, from, to int64) bucket {
	for j, tier := range tiers {
		s := &e.series[m][j]
		if len(s.buckets) == 0 {
			break
		}
		if from/tier.seconds >= s.end()-int64(tier.buckets) || j == len(tiers)-1 {
			return s.over(from/tier.seconds, (to-1)/tier.seconds+1)
		}
	}
	return bucket{}
}

// Start is about when the oldest reading was taken; zero when there is none.
func (t *Timeline) Start() (start time.Time) {
	for _, entries := range t.servers {
		for _, e := range entries {
			for m := range e.series {
				at := e.start(Metric(m))
				earliest := start.IsZero() || at.Before(start)
				if !at.IsZero() && earliest {
					start = at
				}
			}
		}
	}
	return start
}

func (e *entry) start(m Metric) time.Time {
	for j, tier := range tiers {
		s := &e.series[m][j]
		// A full tier has dropped its oldest buckets, which a coarser one still holds.
		reachesFurthest := len(s.buckets) < tier.buckets || j == len(tiers)-1
		if len(s.buckets) > 0 && reachesFurthest {
			return time.Unix(s.first*tier.seconds, 0)
		}
	}
	return time.Time{}
}

// Has says whether Read could give anything for the metric.
func (t *Timeline) Has(k Key, m Metric) bool {
	return slices.ContainsFunc(t.servers[k.Server], func(e *entry) bool { return e.holds(k, m) })
}

func (e *entry) holds(k Key, m Metric) bool {
	return (e.model == k.Model || e.model == "" || k.Model == "") && len(e.series[m][0].buckets) > 0
}

// Moved is a copy of one host's entries under another host name, and later by
// shift, to the nearest bucket: a remote host's past by this machine's clock.
func (t *Timeline) Moved(host, name string, shift time.Duration) *Timeline {
	var moved Timeline
	for id, entries := range t.servers {
		server := sample.ParseServerID(id)
		if server.Host != host {
			continue
		}
		for _, from := range entries {
			e := moved.entry(Key{server.On(name).String(), from.model})
			e.seen = from.seen + int64(shift/time.Second)
			for m := range e.series {
				for j, tier := range tiers {
					s := from.series[m][j]
					s.first += int64(math.Round(shift.Seconds() / float64(tier.seconds)))
					e.series[m][j].merge(s, tier.buckets)
				}
			}
		}
	}
	return &moved
}
