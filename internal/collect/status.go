package collect

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

const (
	firstPatience = 3 * time.Second
	// A server that has answered before may have all its threads at work.
	laterPatience = 10 * time.Second
	busyPatience  = time.Minute
	// A server that takes this share of a core is at work, even if it does not answer.
	workingLoad = 0.1
	// Its wait for a core is measured over this span.
	waitSpan = 500 * time.Millisecond
	// A model that is being unloaded is listed for a moment after its runner has gone.
	unloadingTime = 300 * time.Millisecond
	// A local server gets this long to give its first answer.
	startingTime = 30 * time.Second
	// A server in a container gets this long to listen behind its published port.
	containerStart = 10 * time.Minute
)

// readStatus asks for the server's status, and sends what the answer or its failure means.
func (p *poller) readStatus(ctx context.Context, readingFollows bool) {
	listed, err := p.ask(ctx, readingFollows)
	if err == nil && p.newlyLostRunner(listed) {
		pause.For(ctx, unloadingTime)
		listed, err = p.ask(ctx, readingFollows)
	}
	failures := p.asked.Failures
	p.asked.AskedAt, p.asked.Changed, p.asked.Failures = time.Now(), false, 0
	p.asked.Overdue = false
	switch {
	case ctx.Err() != nil:
	case err == nil:
		if !p.answered && len(p.location.PIDs) == 0 { // its port has an owner by now
			p.collector.finder.LookAgain()
		}
		p.answered, p.listed = true, listed
		p.publish(ctx, p.addProcessFacts(listed))
	case p.starting(err):
		p.publish(ctx, sample.Status{Health: sample.Loading})
	case engines.Denied(err), errors.Is(err, syscall.EACCES):
		p.asked.Failures = failures + 1
		p.publish(ctx, sample.Status{Health: sample.Unauthorized, Problem: p.client.Explain(err)})
	case errors.Is(err, context.DeadlineExceeded) && p.hardAtWork(ctx):
		p.asked.Changed, p.asked.Overdue = true, true
		p.publish(ctx, p.addProcessFacts(p.whileBusy()))
	case errors.Is(err, context.DeadlineExceeded) && p.justStarted():
		p.publish(ctx, sample.Status{Health: sample.Loading})
	default:
		// Where nothing listens, a try burdens nobody, and shows at once when the server is back.
		if !nothingListens(err) {
			p.asked.Failures = failures + 1
		}
		// Another kind of server may come up in its place, and a product's older releases can hold another.
		otherKind := p.location.Product != "" && !p.answered && answeredWrongly(err)
		if p.location.Main == nil || otherKind {
			p.watcher, p.answered = nil, false
		}
		p.publish(ctx, sample.Status{Health: sample.Down, Problem: p.client.Explain(err)})
	}
}

func nothingListens(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT)
}

// hardAtWork reports whether a local server has used much CPU time since the round began, or would
// use it if other programs left it any.
func (p *poller) hardAtWork(ctx context.Context) bool {
	if p.location.Main == nil || !p.cpu.worked(p.location.PIDs) {
		return false
	}
	if p.cpu.load > workingLoad {
		return true
	}
	before := cpuWait(p.location.PIDs)
	pause.For(ctx, waitSpan)
	waited := cpuWait(p.location.PIDs) - before
	return waited.Seconds() > workingLoad*waitSpan.Seconds()
}

// starting reports whether an error is that of a server which has yet to listen, or has only just begun to.
func (p *poller) starting(err error) bool {
	at := p.location
	// A container that is ending drops connections too.
	if p.answered || p.server.wasReady.Load() || at.Instance() == "" {
		return false
	}
	if engines.Denied(err) {
		return at.AwaitsKey()
	}
	// A published port takes the connection, and drops it.
	dropped := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	if dropped && at.Container != nil && !at.Container.HostNetwork {
		return time.Since(at.Container.Started) < containerStart
	}
	// If it already listens, a refused connection means a wrong address, not a slow start.
	return !at.Listens && nothingListens(err)
}

// justStarted reports whether a local server is too young to be down for not answering: some listen well before they do.
func (p *poller) justStarted() bool {
	main := p.location.Main
	return !p.answered && main != nil && time.Since(probe.Began(main.PID)) < startingTime
}

// whileBusy is the status of a server that is too hard at work to give one.
func (p *poller) whileBusy() sample.Status {
	if p.answered {
		return p.listed
	}
	status := sample.Status{Health: sample.Ready}
	launch := p.location.Main.Launch
	if launch.Model != "" && launch.Meter == engines.MeterHTTP {
		status.Models = []sample.Model{{Name: launch.Model, Health: sample.Ready, File: launch.File, Metered: true}}
	}
	return status
}

func (p *poller) patience() time.Duration {
	switch {
	case !p.answered:
		return firstPatience
	case p.location.Main == nil && p.anyWork():
		return busyPatience
	}
	return laterPatience
}

func (p *poller) ask(ctx context.Context, readingFollows bool) (sample.Status, error) {
	if p.location.Endpoint.URL == "" {
		return p.inferStatus(ctx), nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.patience())
	defer cancel()
	if readingFollows {
		ctx = engines.More(ctx)
	}
	if p.watcher == nil {
		engine, err := recognise(ctx, p.collector.config.Engines, p.client)
		p.asked.Unrecognised = answeredWrongly(err)
		if err != nil {
			return sample.Status{}, err
		}
		p.engine, p.watcher = engine, engine.Watch(p.client)
		p.keepReaders(nil)
		p.announce()
	}
	key := p.server.key
	p.server.known.Store(&Server{ID: sample.ServerID{Host: p.collector.config.Host, Key: key}.String(), Key: key, Engine: p.engine, Endpoint: p.location.Endpoint})
	return p.watcher.Status(ctx)
}
