// Package logbook keeps what a server's log tells: its last safe lines, its speed, and its troubles.
package logbook

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

const (
	tailLines   = 40
	maxAccounts = 64
	maxLoads    = 8
	// A retry that needs less memory follows its failure within this.
	retryTime = 2 * time.Second
)

// Book is one log. Its methods may be called from any goroutine.
type Book struct {
	engines []engines.Engine
	// alarm is called when there is an account to take.
	alarm func()

	mu       sync.Mutex
	tail     []sample.LogLine
	meter    engines.LogMeter
	accounts []sample.Account
	last     Load
	earlier  []Load
	slots    bool
}

// Load is a load that a log told of. Its Model is not known, only the File of its weights.
type Load struct {
	sample.Load
	File string
	// Ended is set when its worker is known to have died.
	Ended bool
}

// New returns an empty book.
func New(all []engines.Engine, alarm func()) *Book { return &Book{engines: all, alarm: alarm} }

// Add takes the log's next line.
func (b *Book) Add(at time.Time, text string) {
	line, ok := engines.ReadLog(b.engines, text)
	if !ok {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.meter.Add(at, line)
	// Scrubbing costs more than all the rest, so it waits until a line is shown.
	if line.Text != "" {
		b.tail = append(slices.Delete(b.tail, 0, max(0, len(b.tail)+1-tailLines)), sample.LogLine{At: at, Text: line.Text})
	}
	if line.Settings != nil {
		b.last.Settings = line.Settings
	}
	switch line.Kind {
	case engines.LogLoading:
		b.loading(at, line.Command)
	case engines.LogLoaded:
		b.last.Done = at
	case engines.LogBegan:
		b.slots, b.last.Done = true, cmp.Or(b.last.Done, at)
	case engines.LogGPUFull:
		b.tell(sample.Account{By: sample.GPULog, At: at, Worker: b.last.Worker}, line.Text)
	case engines.LogWorkerEnded:
		b.last.Ended = true
		b.tell(sample.Account{By: sample.WorkerLog, At: at, Worker: true}, line.Text)
	case engines.LogRecovered:
		b.accounts = slices.DeleteFunc(b.accounts, func(a sample.Account) bool { return a.By == sample.GPULog && at.Sub(a.At) < retryTime })
	}
}

func (b *Book) loading(at time.Time, command []string) {
	if command == nil && b.last.Worker && b.last.Done.IsZero() { // the worker's own word for the same load
		return
	}
	if !b.last.Began.IsZero() {
		b.earlier = append(b.earlier[max(0, len(b.earlier)+1-maxLoads):], b.last)
	}
	b.last = Load{Load: sample.Load{Began: at, Worker: command != nil}}
	for _, engine := range b.engines {
		if l, ok := engine.Launch(command, nil); ok {
			b.last.File, b.last.Settings = l.File, &l.Settings
			b.slots = b.slots || l.Meter == engines.MeterHTTP
			return
		}
	}
}

func (b *Book) tell(a sample.Account, text string) {
	a.Lines = []string{sample.Scrub(text)}
	b.accounts = append(b.accounts[max(0, len(b.accounts)+1-maxAccounts):], a)
	b.alarm()
}

// Take returns the accounts that were not taken yet.
func (b *Book) Take() []sample.Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	accounts := b.accounts
	b.accounts = nil
	return accounts
}

// LastLoad is the zero Load if the log has told of none.
func (b *Book) LastLoad() Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last
}

// Loads returns the last few, oldest first.
func (b *Book) Loads() []Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last.Began.IsZero() {
		return nil
	}
	return append(slices.Clone(b.earlier), b.last)
}

// Tail returns the log's last lines.
func (b *Book) Tail() []sample.LogLine {
	b.mu.Lock()
	defer b.mu.Unlock()
	tail := slices.Clone(b.tail)
	for i := range tail {
		tail[i].Text = sample.Scrub(tail[i].Text)
	}
	return tail
}

// TellsTokens reports whether the server's workers log their progress.
func (b *Book) TellsTokens() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.slots
}

// Activity is what the log told since the last call.
func (b *Book) Activity() sample.Activity {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.meter.Read(time.Now())
}
