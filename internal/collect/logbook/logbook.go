// Package logbook keeps what a server's log tells: its last safe lines, its requests, and its troubles.
package logbook

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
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
	facts    facts
	accounts []sample.Account
	last     Load
	earlier  []Load
	// loadTold is set once the end of the last load is among the facts.
	loadTold bool
	mender   mender
}

// Load is a load that a log told of. Its Model is not known, only the File of its weights.
type Load struct {
	sample.Load
	File string
	// WorkerPort and Flags are those of its worker. One that is told its options after its start has those as Flags, and its port.
	WorkerPort int
	Flags      []string
	// Ended is set when its worker is known to have died.
	Ended bool
	// port is the one that its lines begin with, in a router's log.
	port int
}

// New returns an empty book.
func New(all []engines.Engine, alarm func()) *Book { return &Book{engines: all, alarm: alarm} }

// Add takes the log's next line, with the time at which it was written.
func (b *Book) Add(at time.Time, text string) { b.add(written{at: at}, text) }

func (b *Book) add(when written, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mender.read(b.engines, text, func(line engines.LogLine) { b.keep(when, line) })
}

func (b *Book) keep(when written, line engines.LogLine) {
	at := when.at
	// Scrubbing costs more than all the rest, so it waits until a line is shown.
	if line.Text != "" {
		b.tail = append(slices.Delete(b.tail, 0, max(0, len(b.tail)+1-tailLines)), sample.LogLine{At: at, Text: line.Text})
	}
	if line.Settings != nil {
		b.last.Settings = line.Settings
	}
	if line.Options != nil && b.last.Worker {
		b.last.Flags = append(slices.Clip(line.Options), "Port="+strconv.Itoa(b.last.WorkerPort))
	}
	if line.Fact.Kind == sample.LogBegan {
		b.last.Done = cmp.Or(b.last.Done, at)
	}
	switch line.Kind {
	case engines.LogLoading:
		b.loading(at, &line)
	case engines.LogLoaded:
		b.loaded(at, &line)
	case engines.LogGPUFull:
		b.tell(sample.Account{By: sample.GPULog, At: at, Worker: b.last.Worker}, line.Text)
	case engines.LogWorkerGone:
		b.last.Ended = true
	case engines.LogWorkerEnded:
		b.last.Ended = true
		b.tell(sample.Account{By: sample.WorkerLog, At: at, Worker: true}, line.Text)
	case engines.LogRecovered:
		b.accounts = slices.DeleteFunc(b.accounts, func(a sample.Account) bool { return a.By == sample.GPULog && at.Sub(a.At) < retryTime })
	}
	b.facts.add(when, line)
}

// loading makes a fact of the first of the lines that announce a load.
func (b *Book) loading(at time.Time, line *engines.LogLine) {
	underWay := !b.last.Began.IsZero() && b.last.Done.IsZero()
	sameProcess := line.Command == nil && line.Fact.Port == b.last.port
	repeated := sameProcess && at.Sub(b.last.Began) < time.Second
	fromWorker := line.Command == nil && b.last.Worker
	sameLoad := repeated || fromWorker
	if underWay && sameLoad {
		return
	}
	if !b.last.Began.IsZero() {
		b.earlier = append(b.earlier[max(0, len(b.earlier)+1-maxLoads):], b.last)
	}
	b.last = Load{Load: sample.Load{Began: at, Worker: line.Command != nil}, port: line.Fact.Port}
	b.loadTold = false
	line.Fact.Kind = sample.LogLoading
	for _, engine := range b.engines {
		if l, ok := engine.Launch(line.Command, nil); ok {
			b.last.File, b.last.Settings, line.Fact.Port = l.File, &l.Settings, l.Port
			b.last.WorkerPort, b.last.Flags = l.Port, l.Settings.Flags
			return
		}
	}
}

// loaded makes a fact of one of the lines that end a load: for a worker, of its server's, which gives the time.
func (b *Book) loaded(at time.Time, line *engines.LogLine) {
	b.last.Done = at
	awaitsServersLine := b.last.Worker && line.Fact.Ms == 0
	if b.loadTold || awaitsServersLine {
		return
	}
	b.loadTold = true
	line.Fact.Kind = sample.LogLoaded
}

func (b *Book) tell(a sample.Account, raw string) {
	a.Lines = []string{text.Scrub(raw)}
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

// LastLoadOf is the last load of a file of weights; zero if the log has told of none.
func (b *Book) LastLoadOf(file string) Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last.File == file {
		return b.last
	}
	for _, load := range slices.Backward(b.earlier) {
		if load.File == file {
			return load
		}
	}
	return Load{}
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
		tail[i].Text = text.Scrub(tail[i].Text)
	}
	return tail
}
