package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/lean"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// LaunchName is a launched server's name in the monitor. Its port differs each time.
const LaunchName = "launch"

// Attach watches the server that listens at a URL until ctx ends, and returns once it is ready.
type Attach func(ctx context.Context, url, key string) (Target, error)

// Launch starts a server for each combination of the axes, runs the plan on it, and stops it.
func (l Local) Launch(ctx context.Context, command string, attach Attach) (record.Run, error) {
	defer lean.Lift()()
	l.Plan.Exclusive = true
	s, err := newSweep(l.Plan)
	if err != nil {
		return record.Run{}, err
	}
	all, err := variants("--launch", command, l.Axes, "{port}")
	if err != nil {
		return record.Run{}, err
	}
	if !strings.Contains(command, "{port}") {
		return record.Run{}, usage("--launch needs {port} where the server takes its port, as in --port {port}")
	}
	id := l.Host + "/" + launchedName(all)
	s.begin(l.Runs, l.Report, len(all)*max(1, len(l.Plan.Models)))
	for _, v := range all {
		if ctx.Err() != nil {
			break
		}
		first := len(s.run.Setups)
		tail, err := s.launch(ctx, id, v, attach)
		if first == len(s.run.Setups) && ctx.Err() == nil {
			name := record.Subject{ServerID: id, Variant: v.name}
			s.run.Setups = append(s.run.Setups, record.Setup{Subject: name, Engine: v.args.program(), Hardware: l.Hardware})
			s.nextSubject()
		}
		for i := first; i < len(s.run.Setups); i++ {
			setup, usual := &s.run.Setups[i], v.args.onPort(8080)
			if setup.Command = usual.String(); setup.Flags == nil {
				setup.Flags = sample.ScrubArgs(usual[1:])
			}
			if err != nil && ctx.Err() == nil && i == len(s.run.Setups)-1 {
				setup.Error = text(strings.TrimSuffix(err.Error()+": "+maybe.Value(setup.Error), ": "))
			}
			if setup.Error != nil {
				setup.LogTail = s.plan.withoutDataset(tail)
			}
		}
		s.save()
	}
	return s.finish(ctx)
}

// launchedName is one for all variants, so that they are ranked together, and is no running server's.
func launchedName(all []variant) string {
	name := all[0].args.program()
	if slices.ContainsFunc(all, func(v variant) bool { return v.args.program() != name }) {
		name = "server"
	}
	return name + " (launched)"
}

func (s *Sweep) launch(ctx context.Context, id string, v variant, attach Attach) (tail []string, err error) {
	s.say(strings.TrimSpace("starting " + v.name))
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	address := free.Addr().(*net.TCPAddr)
	_ = free.Close()
	p, err := startProgram(v.args.onPort(address.Port), func([]byte, bool) {})
	if err != nil {
		return nil, err
	}
	defer func() { tail = p.end() }()
	// Watching ends before the server does, or its stop would be taken for a crash.
	watching, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ready := make(chan struct{})
	go func() {
		defer crash.Guard()
		select {
		case <-ready:
		case <-p.Done():
			cancel(errors.New("the server " + p.fault() + " before it was ready"))
		case <-time.After(cmp.Or(s.plan.Timeout, DefaultTimeout)):
			cancel(fmt.Errorf("the server was not ready on %s within %s, the --timeout", address, cmp.Or(s.plan.Timeout, DefaultTimeout)))
		}
	}()
	var target Target
	if err = awaitPort(watching, address.String()); err == nil {
		target, err = attach(watching, "http://"+address.String(), v.args.key())
	}
	var servers []*server
	if target.watchedAs, target.ID, target.Variant = target.ID, id, v.name; err == nil {
		servers, err = s.prepare(watching, []Target{target})
	}
	if close(ready); err != nil {
		return nil, cmp.Or(context.Cause(watching), err)
	}
	// Nobody restarts it, so it is not waited for.
	servers[0].lost = true
	servers[0].sweep(ctx)
	select {
	case <-p.Done():
		return nil, errors.New("the server " + p.fault())
	default:
		return nil, nil
	}
}

func awaitPort(ctx context.Context, address string) error {
	return engines.Await(ctx, func() (bool, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil, nil
	})
}
