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

// Watcher reads one server. Status may run beside Activity calls for other
// models, but neither runs beside itself for the same one.
type Watcher interface {
	// Status answers quickly and disturbs nothing. A model is Metered if Activity can read it.
	Status(ctx context.Context) (sample.Status, error)
	// Activity can block while the server works, and can keep it awake.
	Activity(ctx context.Context, model string) (sample.Activity, error)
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
	// told, and DefaultPort then holds unless an unread environment says otherwise.
	Host        string
	Port        int
	DefaultPort int
	Socket      string
	Prefix      string
	TLS         bool
	// File is the model's path, and Model its name.
	File  string
	Model string
	// SleepAfter is the idle time after which it frees its model; zero for never.
	SleepAfter time.Duration
	Settings   sample.Settings
}
