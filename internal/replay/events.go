package replay

import (
	"context"
	"slices"
	"strings"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
)

// Boot is one run of a host's kernel.
type Boot struct {
	Host string    `json:"host"`
	ID   string    `json:"id"`
	At   time.Time `json:"at"`
}

// bootOf is the boot that a Start sample tells of.
func bootOf(s sample.Sample) Boot { return Boot{s.Host, s.Start.BootID, s.Start.Booted} }

// Events returns what the store in dir holds from since until now, oldest first,
// with reboots up to the current boot and the spans when nothing was recorded.
// recorded is false where the store is empty, and nothing is about to fill it.
func Events(ctx context.Context, dir string, since, now time.Time, current Boot) (events []monitor.Event, recorded bool, err error) {
	r, err := OpenStore(dir)
	if err != nil {
		return nil, false, err
	}
	var covered coverage
	for i, f := range r.files {
		// The last file before since tells which boot that was.
		if i+1 < len(r.files) && f.Written.Before(since) && r.files[i+1].Began.Before(since) {
			continue
		}
		d := r.digest(ctx, i, withoutLedger)
		events = Join(events, d.Events)
		covered.add(d.coverage)
	}
	if len(covered.Stretches) == 0 {
		return nil, r.growing(), ctx.Err()
	}
	events = slices.Concat(events, reboots(append(covered.Boots, current)), r.gaps(covered.Stretches, current.Host, since, stretch{First: now}))
	events = slices.DeleteFunc(events, func(e monitor.Event) bool { return e.Time.Before(since.Truncate(time.Millisecond)) })
	slices.SortStableFunc(events, byTime)
	return events, true, ctx.Err()
}

// NeverRecorded is the one gap of a host that has no history.
func NeverRecorded(host string, since time.Time) monitor.Event {
	return event(monitor.Gap, since, host, "nothing was ever recorded there: `llmtop doctor` says how to keep a history", "its history is empty")
}

func byTime(a, b monitor.Event) int { return a.Time.Compare(b.Time) }

func event(kind monitor.Kind, at time.Time, host, message string, evidence ...string) monitor.Event {
	at = at.UTC().Truncate(time.Millisecond)
	return monitor.Event{
		ID: deaths.ID(host, string(kind), at.String()), Time: at, Kind: kind, Host: host, Confidence: monitor.Certain,
		Message: message, Summary: strings.TrimPrefix(message, host+" "), Evidence: evidence, AdviceSteps: []string{},
	}
}

func reboots(boots []Boot) (events []monitor.Event) {
	last := map[string]Boot{}
	seen := map[Boot]bool{}
	for _, b := range boots {
		was, known := last[b.Host]
		seenBefore := b.ID != "" && seen[Boot{Host: b.Host, ID: b.ID}]
		if b.At.IsZero() || seenBefore {
			continue
		}
		last[b.Host], seen[Boot{Host: b.Host, ID: b.ID}] = b, true
		switch {
		case known && was.ID != "" && b.ID != "":
			events = append(events, event(monitor.Reboot, b.At, b.Host, b.Host+" rebooted", "the kernel's boot id changed"))
		case known && b.At.Sub(was.At) > time.Minute:
			// Setting the clock moves the time of boot too.
			e := event(monitor.Reboot, b.At, b.Host, b.Host+" rebooted", "the time of boot changed")
			e.Confidence = monitor.Likely
			events = append(events, e)
		}
	}
	return events
}

// gaps are the silences from since, or from the first stretch where that is zero, to end. An end with no Last is "now".
func (r *Recording) gaps(stretches []stretch, host string, since time.Time, end stretch) (events []monitor.Event) {
	if len(stretches) == 0 {
		return nil
	}
	if r.growing() {
		stretches[len(stretches)-1].Slack += 15 * time.Second // its open block is not on disk yet
	}
	slices.SortFunc(stretches, func(a, b stretch) int { return a.First.Compare(b.First) })
	covered := stretch{Last: since, Slack: stretches[0].Slack}
	if since.IsZero() {
		covered = stretches[0]
	}
	for _, s := range append(stretches, end) {
		if s.First.After(end.First) {
			continue
		}
		if length := s.First.Sub(covered.Last); length > covered.Slack {
			until := "now"
			if !s.Last.IsZero() {
				until = s.First.Local().Format("Jan 2 15:04:05")
			}
			events = append(events, event(monitor.Gap, covered.Last, host,
				"nothing was recorded for "+roughly(length)+", until "+until, "no sample until "+s.First.UTC().Format(time.RFC3339)))
		}
		if s.Last.After(covered.Last) {
			covered = s
		}
	}
	return events
}

func roughly(d time.Duration) string {
	if d < 10*time.Minute {
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}

// Join adds to a, which is oldest first and stays so, the events of b that it lacks.
func Join(a, b []monitor.Event) []monitor.Event {
	joined, _ := monitor.Join(a, b)
	return joined
}

// mostEvents is as many as the screen lists.
const mostEvents = 1000

// latest keeps the last deaths and the last other events, as a restart loop makes no end of both.
func latest(events []monitor.Event) (kept []monitor.Event) {
	count := map[bool]int{}
	for _, e := range slices.Backward(events) {
		death := e.PostMortem != nil
		count[death]++
		if count[death] <= mostEvents {
			kept = append(kept, e)
		}
	}
	slices.Reverse(kept)
	return kept
}
