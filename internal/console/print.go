package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/export"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/replay"
)

// ErrNothingRecorded is the error of a recording with no snapshot.
var ErrNothingRecorded = errors.New("nothing was recorded yet: the screen and `llmtop serve` record, and `llmtop demo` plays an example")

// Printer writes data to Out, as lines of JSON or for people, and remarks to Err.
type Printer struct {
	Out, Err io.Writer
	JSON     bool
}

// Snapshots prints count of them from the first that has rates, or with zero all until ctx ends.
func (p Printer) Snapshots(ctx context.Context, snapshots <-chan monitor.Snapshot, count int) error {
	s, ok := live.Settled(ctx, snapshots)
	for printed := 0; ok; s, ok = <-snapshots {
		if err := p.snapshot(s, printed); err != nil {
			return err
		}
		printed++
		if printed == count {
			return nil
		}
	}
	return ctx.Err()
}

// snapshot prints s after so many others.
func (p Printer) snapshot(s monitor.Snapshot, printed int) error {
	if p.JSON {
		return export.JSON(p.Out, s)
	}
	if printed > 0 {
		fmt.Fprintln(p.Out)
	}
	return export.Table(p.Out, s)
}

// Recording prints what `llmtop watch` did, or would have. from may be zero, and label is "replay" or "demo".
func (p Printer) Recording(ctx context.Context, r *replay.Recording, from time.Time, label string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	snapshots := make(chan monitor.Snapshot, 16)
	var lost replay.Losses
	crash.Go(func() {
		defer close(snapshots)
		lost = r.Each(ctx, from, func(s *monitor.Snapshot, _ time.Duration) bool {
			select {
			case snapshots <- *s:
			case <-ctx.Done():
			}
			return ctx.Err() == nil
		})
	})
	var s monitor.Snapshot
	var ok bool
	if from.IsZero() {
		s, ok = live.Settled(ctx, snapshots)
	} else {
		s, ok = <-snapshots
	}
	if ok && !p.JSON {
		fmt.Fprintf(p.Err, "llmtop: this is a %s, not the present\n", label)
	}
	printed := 0
	for ; ok; s, ok = <-snapshots {
		if err := p.snapshot(s, printed); err != nil {
			return err
		}
		printed++
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if lost.DamagedBytes > 0 {
		fmt.Fprintf(p.Err, "llmtop: %d damaged bytes were passed over\n", lost.DamagedBytes)
	}
	if lost.Unread == nil && printed == 0 {
		return ErrNothingRecorded
	}
	return lost.Unread
}

// Events prints each with its post-mortem.
func (p Printer) Events(events []monitor.Event) (err error) {
	if len(events) == 0 && !p.JSON {
		fmt.Fprintln(p.Err, "No events. `llmtop doctor` says where llmtop can look.")
	}
	lines := json.NewEncoder(p.Out)
	lines.SetEscapeHTML(false)
	for _, e := range events {
		if p.JSON {
			err = lines.Encode(e)
		} else {
			_, err = fmt.Fprint(p.Out, export.Story(e))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
