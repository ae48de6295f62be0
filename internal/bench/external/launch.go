package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/smallruntime"
	"llmtop/internal/text"
)

// shownPort stands in the saved command for the free port that a launch had.
const shownPort = 8080

// Attach watches the server that listens at a URL until ctx ends, and returns once it is ready.
type Attach func(ctx context.Context, url, key string) (bench.Target, error)

// Launch starts a server for each combination of the axes, runs the plan on it, and stops it, round after round.
func (l Local) Launch(ctx context.Context, command string, attach Attach) (record.Run, error) {
	defer smallruntime.Lift()()
	if err := l.Plan.Validate(); err != nil {
		return record.Run{}, err
	}
	all, err := variants("--launch", command, l.Axes, "{port}")
	if err != nil {
		return record.Run{}, err
	}
	if !strings.Contains(command, "{port}") {
		return record.Run{}, bench.Usage("--launch needs {port} where the server takes its port, as in --port {port}")
	}
	out := bench.Begin(l.Plan, l.Plan.PresetName(), l.Runs, l.Report)
	one := launcher{plan: l.Plan, id: sample.ServerID{Host: l.Host, Key: launchedName(all)}.String(), hardware: l.Hardware, attach: attach, runs: l.Runs, out: out}
	out.InTurns(ctx, namesOf(all), max(1, len(l.Plan.Models)), 1, func(i int) { one.measure(ctx, all[i]) })
	return out.Finish(ctx)
}

// launchedName is one for all variants, so that they are ranked together, and is no running server's.
func launchedName(all []variant) string {
	name := all[0].args.program()
	if slices.ContainsFunc(all, func(v variant) bool { return v.args.program() != name }) {
		name = "server"
	}
	return name + " (launched)"
}

// launcher starts the servers of one run.
type launcher struct {
	plan     bench.Plan
	id       string
	hardware *record.Hardware
	attach   Attach
	runs     store.Store
	out      *bench.Recorder
}

// measure launches one setting, and adds its command and any failure to its set-ups.
func (l launcher) measure(ctx context.Context, v variant) {
	defer l.out.Save()
	tail, err := l.launch(ctx, v)
	failed := err != nil && ctx.Err() == nil
	if failed && len(l.out.Subjects(v.name)) == 0 {
		never := record.Subject{ServerID: l.id, Variant: v.name}
		l.out.Setup(record.Setup{Subject: never, Engine: v.args.program(), Hardware: l.hardware})
		l.out.Progress.NextSubject()
	}
	subjects, shown := l.out.Subjects(v.name), v.args.onPort(shownPort)
	for i, who := range subjects {
		setup := l.out.Setup(record.Setup{Subject: who})
		setup.Command, setup.Hidden = shown.String(), hiddenIn(l.runs, shown, nil)
		if setup.Flags == nil {
			setup.Flags = text.ScrubArgs(shown[1:])
		}
		if failed && i == len(subjects)-1 {
			if setup.Error != nil {
				err = fmt.Errorf("%w: %s", err, *setup.Error)
			}
			l.out.Fail(who, err)
		}
		if setup.Error != nil && setup.LogTail == nil {
			setup.LogTail = l.plan.WithoutDataset(tail)
		}
	}
}

// launch returns the last that the server printed.
func (l launcher) launch(ctx context.Context, v variant) (tail []string, err error) {
	l.out.Progress.Say("starting " + v.args.program())
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	p, err := startProgram(v.args.onPort(address.Port), func([]byte, bool) {})
	if err != nil {
		return nil, err
	}
	defer func() { tail = p.end() }()
	// Watching ends before the server does, or its stop would be taken for a crash.
	watching, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ready := make(chan struct{})
	crash.Go(func() {
		select {
		case <-ready:
		case <-p.Done():
			cancel(errors.New("the server " + p.fault() + " before it was ready"))
		case <-time.After(l.plan.Patience()):
			cancel(fmt.Errorf("the server was not ready on %s within %s, the --timeout", address, l.plan.Patience()))
		}
	})
	server, err := l.reach(watching, address.String(), v.args.key())
	close(ready)
	if err != nil {
		return nil, cmp.Or(context.Cause(watching), err)
	}
	server.Sweep(ctx, v.name, l.out)
	select {
	case <-p.Done():
		return nil, errors.New("the server " + p.fault())
	default:
		return nil, nil
	}
}

func freeAddress() (*net.TCPAddr, error) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	return free.Addr().(*net.TCPAddr), free.Close()
}

// reach waits until the server takes requests.
func (l launcher) reach(ctx context.Context, address, key string) (bench.Launched, error) {
	err := engines.Await(ctx, func() (bool, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil, nil
	})
	if err != nil {
		return bench.Launched{}, err
	}
	target, err := l.attach(ctx, "http://"+address, key)
	if err != nil {
		return bench.Launched{}, err
	}
	return bench.Reach(ctx, l.plan, target, l.id)
}
