// Package engines speaks to inference servers. It holds the contract that each
// engine's package meets, and the HTTP client that they share.
package engines

import (
	"context"
	"time"

	"llmtop/internal/sample"
)

// MaxModels is the most loaded models shown of one server.
const MaxModels = 64

// Engine is one kind of server.
type Engine interface {
	// Name is the engine's name in snapshots.
	Name() string
	// Launch reads a process's command line and, where it can be had, its
	// environment. It reports false for a process of another program.
	Launch(args, env []string) (Launch, bool)
	// Recognise asks only what cannot wake or load a model on any engine. It
	// returns an error when nothing can be told yet.
	Recognise(ctx context.Context, c *Client) (bool, error)
	// Watch returns a reader for one server.
	Watch(c *Client) Watcher
}

// Watcher reads one server. Status and Activity may be called at the same time, but there is
// at most one call of Status at a time, and one of Activity for each model.
type Watcher interface {
	// Status answers quickly and disturbs nothing. A model is Metered if Activity can read it.
	Status(ctx context.Context) (sample.Status, error)
	// Activity can block while the server works, and can keep it awake.
	Activity(ctx context.Context, model string) (sample.Activity, error)
}

// Lister is a Watcher of a proxy that lists the requests that it has finished.
type Lister interface {
	// Served returns those since the last call, or nil. It runs after Status. Its first answer is empty.
	Served(ctx context.Context) *sample.Served
}

// Manners are the rules for polling a model's activity without disturbing its server.
type Manners struct {
	// Silence is how long it must be left alone after each reading.
	Silence time.Duration
	// SilenceEvery is set where one silence is enough for so long a time at work.
	SilenceEvery time.Duration
	// KeepsAwake is set where it may be waiting to fall asleep, and a reading starts that wait afresh.
	KeepsAwake bool
	// CanGlance is set where Glance works.
	CanGlance bool
}

// Glance is a look at a model that does not keep it awake.
type Glance struct {
	// Busy is set while it holds a request, and Progress changes whenever it has done any work.
	Busy     bool
	Progress float64
}

// Delicate is a Watcher whose server can be disturbed by polling: slowed, or kept awake.
type Delicate interface {
	// Manners are as of the last Status.
	Manners(model string) Manners
	Glance(ctx context.Context, model string) (Glance, error)
}

// MannersOf is empty for a server that readings do not disturb.
func MannersOf(w Watcher, model string) Manners {
	if delicate, ok := w.(Delicate); ok {
		return delicate.Manners(model)
	}
	return Manners{}
}

// Hinter is an Engine whose clients take their server's address from the environment.
type Hinter interface {
	// AddressVariable is the variable's name, and AddressURL the base URL that a value of it means.
	AddressVariable() string
	AddressURL(value string) string
}

// Meter is how a worker process shows its activity.
type Meter int

// The ways to meter a worker.
const (
	// NoMeter is a worker that shows nothing.
	NoMeter Meter = iota
	// MeterHTTP is a worker that its engine can Watch as a server.
	MeterHTTP
	// MeterSegments is a worker that sends one TCP segment per token.
	MeterSegments
)

// Launch is what a command line says of a server, or of a worker that a server started.
type Launch struct {
	// Worker is set for a process that is never a server of its own.
	Worker bool
	// Meter applies when the process is another server's child.
	Meter Meter
	// Host and Port are where it was told to listen. Port is zero if it was not
	// told. It then has one of DefaultPorts, unless an unread environment says otherwise.
	Host string
	Port int
	// DefaultPorts has several where releases differ, the newest first.
	DefaultPorts []int
	// Socket is set for a server that listens on no port.
	Socket string
	// OtherHosts and OtherSockets are where it listens as well.
	OtherHosts, OtherSockets []string
	Prefix                   string
	TLS                      bool
	// Key is one that it accepts. It may be sent to this process only, and is never shown.
	Key string `json:"-"`
	// Product is the name that users know it by, where another program ships the engine.
	Product string
	// Managed is set where that program writes the command line, so that advice to add a flag is of no use.
	Managed bool
	// BetterMeter is how to get a worker with a better Meter, as in "update it".
	BetterMeter string
	// File is the model's path, and Model its name.
	File  string
	Model string
	// LogFile is where it logs, besides its output.
	LogFile string
	// SleepAfter is the idle time after which it frees its model; zero for never.
	SleepAfter time.Duration
	Settings   sample.Settings
}

// Ports are those that it can be listening on, the likeliest first.
func (l Launch) Ports() []int {
	if l.Port != 0 {
		return []int{l.Port}
	}
	return l.DefaultPorts
}
