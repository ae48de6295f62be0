package replay

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

// Ledgers yields what the servers did since a moment, which may be zero: one ledger for each file, the newest first.
func (r *Recording) Ledgers(ctx context.Context, since time.Time) iter.Seq[*usage.Ledger] {
	return func(yield func(*usage.Ledger) bool) {
		for i := len(r.files) - 1; i >= 0 && ctx.Err() == nil; i-- {
			if !r.reaches(i, since) {
				continue
			}
			d := r.digest(ctx, i, withLedger)
			if d.Unread != "" {
				r.lost = fmt.Sprintf("%s %s: requests are missing, and their time counts as not recorded", r.files[i].Path, d.Unread)
			}
			if !yield(d.ledger) {
				return
			}
		}
	}
}

// Lost tells of a file that Ledgers could not read whole. It is empty where there was none.
func (r *Recording) Lost() string { return r.lost }

// Empty is true where nothing was ever recorded, and nothing is about to be.
func (r *Recording) Empty() bool { return len(r.files) == 0 && !r.growing() }

// reaches says whether file i can hold anything from a moment on.
func (r *Recording) reaches(i int, since time.Time) bool {
	last := i == len(r.files)-1
	// A file's name has its start in whole seconds.
	return last || !r.files[i].Written.Before(since) || !r.files[i+1].Began.Add(time.Second).Before(since)
}

// Day is what the screen shows of the requests before it opened.
type Day struct {
	// Today has a line for each server, from midnight to the snapshot at Until.
	Today []usage.Line `json:"today,omitempty"`
	Until time.Time    `json:"until,omitzero"`
	// Requests are the day's last, oldest first.
	Requests []monitor.Request `json:"requests,omitempty"`
}

const mostRecalled = 500

// daySum gathers a Day from ledgers, oldest first.
type daySum struct {
	midnight, until time.Time
	sum             usage.Sum
	// latest are the ledgers that can hold the last mostRecalled requests.
	latest []*usage.Ledger
}

func newDaySum(now time.Time) *daySum {
	return &daySum{midnight: usage.Midnight(now), sum: usage.Sum{By: usage.ByServer}}
}

func (d *daySum) add(l *usage.Ledger) {
	d.sum.Add(l, usage.Filter{Since: d.midnight})
	if end := l.End(); !end.IsZero() {
		d.until = end
	}
	count := l.Count(usage.Filter{})
	if count >= mostRecalled {
		d.latest = nil
	}
	if count > 0 {
		d.latest = append(d.latest, l)
	}
}

func (d *daySum) day() Day {
	if d.until.Before(d.midnight) {
		return Day{}
	}
	day := Day{Today: d.sum.Lines(d.midnight, d.until, nil), Until: d.until}
	for _, l := range slices.Backward(d.latest) {
		if room := mostRecalled - len(day.Requests); room > 0 {
			day.Requests = append(l.Requests(usage.Filter{Since: d.midnight}, room), day.Requests...)
		}
	}
	return day
}

// renamed is the part that tells of host, under another name.
func (d *Day) renamed(host, name string) Day {
	out := Day{Until: d.Until}
	for _, line := range d.Today {
		if line.Group == nil {
			continue
		}
		if id := sample.ParseServerID(*line.Group); id.Host == host {
			line.Group = new(id.On(name).String())
			out.Today = append(out.Today, line)
		}
	}
	for _, r := range d.Requests {
		if id := sample.ParseServerID(r.ServerID); id.Host == host {
			r.ServerID, r.ID = id.On(name).String(), name+strings.TrimPrefix(r.ID, host)
			out.Requests = append(out.Requests, r)
		}
	}
	return out
}
