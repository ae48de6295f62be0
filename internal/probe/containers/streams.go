package containers

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"llmtop/internal/probe/logs"
)

// The actions that Events reports.
const (
	Start   = "start"
	Die     = "die"
	OOM     = "oom"
	Kill    = "kill"
	Stop    = "stop"
	Destroy = "destroy"
)

// Event is a change in a container. Actions without a constant mean that its set-up or state is worth reading again.
type Event struct {
	At              time.Time
	Action          string
	ID, Name, Image string
	// ExitCode comes with Die, and Signal with Kill.
	ExitCode, Signal int
}

// Events hands on the events after since, as far as the daemon still has them.
// Unless until is given, it goes on with new ones until the stream breaks or ctx ends.
func (d *Daemon) Events(ctx context.Context, since, until time.Time, event func(Event)) error {
	// Podman spells two of them in its own way.
	filters := client.Filters{}.Add("type", "container").
		Add("event", Start, Die, OOM, Kill, Stop, Destroy, "died", "remove", "create", "rename", "update", "pause", "unpause")
	options := client.EventsListOptions{Since: stamp(since), Filters: filters}
	if !until.IsZero() {
		options.Until = stamp(until)
	}
	stream := d.api.Events(ctx, options)
	for {
		select {
		case err := <-stream.Err:
			return err
		case m := <-stream.Messages:
			with := m.Actor.Attributes
			e := Event{At: time.Unix(0, m.TimeNano), Action: string(m.Action), ID: m.Actor.ID, Name: with["name"], Image: with["image"]}
			if m.TimeNano == 0 {
				e.At = time.Unix(m.Time, 0)
			}
			switch e.Action {
			case "died":
				e.Action = Die
			case "remove":
				e.Action = Destroy
			}
			e.Signal, _ = strconv.Atoi(with["signal"]) // absent from other events
			for _, key := range []string{"exitCode", "containerExitCode"} {
				if code, err := strconv.Atoi(with[key]); err == nil {
					e.ExitCode = code
				}
			}
			if e.At.After(since) {
				event(e)
			}
		}
	}
}

func stamp(t time.Time) string {
	if t.IsZero() {
		t = time.Unix(1, 0) // zero means "from now on"
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// ErrFlood ends the reading of a log that grows too fast to follow cheaply.
var ErrFlood = errors.New("logs too much to follow")

const (
	floodBytes  = 2 << 20
	floodPeriod = 2 * time.Second
)

// Logs hands on the last lines written at since or later, tail at most, and then, while
// the container runs, new ones.
func (d *Daemon) Logs(ctx context.Context, c Container, since time.Time, tail int, line func(at time.Time, text string)) error {
	stream, err := d.api.ContainerLogs(ctx, c.ID, client.ContainerLogsOptions{
		ShowStdout: true, ShowStderr: true, Timestamps: true, Follow: c.Running, Since: stamp(since), Tail: strconv.Itoa(tail)})
	if err != nil {
		return err
	}
	defer stream.Close()
	stamped := func(text string) {
		word, rest, _ := strings.Cut(text, " ")
		if at, err := time.Parse(time.RFC3339Nano, word); err == nil && !at.Before(since) {
			line(at, rest)
		}
	}
	err = unframe(&metered{r: stream}, c.TTY, stamped)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// unframe splits a stream of output and errors. The client's stdcopy would allocate any size that a header claims.
func unframe(r io.Reader, raw bool, line func(string)) error {
	lines := [2]logs.Splitter{{Line: line}, {Line: line}}
	defer lines[0].Flush()
	defer lines[1].Flush()
	buf := make([]byte, 4<<10)
	if raw {
		_, err := io.CopyBuffer(&lines[0], r, buf)
		return err
	}
	for {
		if _, err := io.ReadFull(r, buf[:8]); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(&lines[buf[0]&1], io.LimitReader(r, int64(binary.BigEndian.Uint32(buf[4:]))), buf); err != nil {
			return err
		}
	}
}

type metered struct {
	r     io.Reader
	began time.Time
	bytes int
}

func (m *metered) Read(p []byte) (int, error) {
	if time.Since(m.began) > floodPeriod {
		m.began, m.bytes = time.Now(), 0
	}
	if m.bytes > floodBytes {
		return 0, ErrFlood
	}
	n, err := m.r.Read(p)
	m.bytes += n
	return n, err
}
