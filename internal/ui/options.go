package ui

import (
	"context"
	"time"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
	"llmtop/internal/ui/scene"
	"llmtop/internal/usage"
)

// Options are what the screen shows and what it can do. All but Snapshots and
// Interval may be nil: a key whose action is absent is not offered.
type Options struct {
	// Snapshots is read promptly. The screen ends when it is closed.
	Snapshots <-chan monitor.Snapshot
	Interval  time.Duration
	// Past fills the charts, the events and the requests, at any time.
	Past <-chan Past
	// Notices are warnings for the footer.
	Notices <-chan string
	// NoMouse leaves the mouse to the terminal, for selecting text.
	NoMouse bool

	// Dismissed are the deaths that get no banner. Dismiss stores more of them.
	Dismissed []Dismissal
	Dismiss   func([]Dismissal) error

	// Detail reads a stretch of at most a few hours from the recordings.
	Detail func(ctx context.Context, from, to time.Time) (*timeline.Timeline, error)
	// Log gives the last lines of a server's log, masked as in a post-mortem.
	Log func(ctx context.Context, serverID string) ([]string, error)
	// AskNow ends a gap in a server's polling. It does not block.
	AskNow func(serverID string)
	// Measure measures the bandwidth of some of a host's GPUs, or with none of its RAM.
	Measure func(ctx context.Context, host string, gpus []int) (summary string, err error)

	Sweeper Sweeper
	// ReadDataset gives a load test its prompts from a file. It goes with Sweeper.
	ReadDataset func(ctx context.Context, plan *bench.Plan, path string) error
	// Runs lists the outlines of saved runs, newest first, and the files that do not open.
	Runs func() ([]record.Run, []error)
	// OpenRun reads a saved run whole. It goes with Sweeper and Runs.
	OpenRun func(id string) (record.Run, error)
	// SaveReport writes a new file of about that name, and returns its path.
	SaveReport func(name string, report []byte) (path string, err error)

	// Player is set when the snapshots come from a recording, and Label says so on screen.
	Player Player
	Label  string
	// Speed is the one that Player was set to; zero means 1.
	Speed float64
}

// Dismissal is a death whose banner the user has put away.
type Dismissal = scene.Dismissal

// Totals are what a server's requests did in a day.
type Totals = scene.Totals

// TotalsOf takes lines that are grouped by server.
func TotalsOf(lines []usage.Line) map[string]Totals { return scene.TotalsOf(lines) }

// Past is what happened before the snapshots that the screen has seen. Any part may be missing.
type Past struct {
	Timeline *timeline.Timeline
	Events   []monitor.Event
	// Requests are some that have ended, oldest first.
	Requests []monitor.Request
	// Today has each server's totals from midnight to Day.
	Today map[string]Totals
	Day   time.Time
	// Replace forgets all else first, as after a seek.
	Replace bool
}

// Player steers a recording. No method may block.
type Player interface {
	Seek(time.Time)
	SetSpeed(float64)
	SetPaused(bool)
	Span() (first, last time.Time)
}

// Sweeper puts load on servers. Both methods block.
type Sweeper interface {
	// CheckSweep gives what the user must agree to first.
	CheckSweep(context.Context, bench.Plan) ([]sample.Note, error)
	// Sweep returns once it has put back what it changed, also when ctx ends.
	Sweep(context.Context, bench.Plan, func(bench.Progress)) (record.Run, error)
}
