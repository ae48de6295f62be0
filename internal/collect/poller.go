package collect

import (
	"cmp"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"syscall"
	"time"

	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

const (
	firstPatience = 3 * time.Second
	// A server that has answered before may have all its threads at work.
	laterPatience = 10 * time.Second
	busyPatience  = time.Minute
	// An idle local server is still asked this often, to notice one that hangs.
	heartbeat = 2 * time.Minute
	// Where workers show the activity, the server itself is asked less.
	listEvery = 5 * time.Second
	// So is what no engine recognises, since each try is a request from every engine.
	strangerEvery = 5 * time.Second
	// A server that takes this share of a core is at work, even if it does not answer.
	workingLoad = 0.1
)

// poller asks one server, no more often than it must.
type poller struct {
	collector *Collector
	server    *server
	location  discover.Location
	found     sample.Found

	client  *engines.Client
	engine  engines.Engine
	watcher engines.Watcher
	// answered is set once this run of the server has.
	answered bool
	// stranger is set while it answers, but as no engine does.
	stranger bool

	// listed is the server's own answer, and status what was last sent: the same, with its processes tied in.
	listed, status sample.Status
	askedAt        time.Time
	// due is set when something happened that the last status may not show.
	due  bool
	gate gate
	// mainCPU is the time that the server's own process had used by the last round.
	mainCPU time.Duration

	meters map[string]*meter
	tally  *tally
	shapes shapes
}

func (p *poller) emit(s sample.Sample) { p.collector.tell(p.server, s) }

// move takes in the round's site, and starts afresh if the server is a new one.
func (p *poller) move(at discover.Location) {
	p.due = p.due || !at.SameWorkers(p.location)
	if p.client == nil || at.Instance() != p.location.Instance() || at.Endpoint.URL != p.location.Endpoint.URL || at.Endpoint.Key != p.location.Endpoint.Key {
		p.client, p.watcher, p.answered, p.due, p.gate = engines.NewClient(at.Endpoint), nil, false, true, gate{}
		p.keepMeters(nil)
		p.tally, p.stranger = nil, false
		p.server.wasReady.Store(false)
		p.status = sample.Status{} // a new run's status is news even if it reads the same
		if engine := at.Engine(); engine != nil {
			p.engine, p.watcher = engine, engine.Watch(p.client)
		}
	}
	p.location = at
	p.announce()
}

func (p *poller) announce() {
	at := p.location
	found := sample.Found{Name: at.Label, URL: sample.Clean(at.Endpoint.URL), Local: len(at.PIDs) > 0, Instance: at.Instance(), Notes: at.Notes}
	if found.Container, found.Unit = at.ContainerName(), at.Unit; at.Endpoint.Dial != nil {
		found.URL = "" // out here it would lead to something else
	}
	if p.engine != nil {
		found.Engine = p.engine.Name()
		found.Name = found.Engine + " " + at.Label
	}
	found.Name = cmp.Or(at.Name, found.Name)
	if !reflect.DeepEqual(found, p.found) {
		p.found = found
		p.emit(sample.Sample{Found: &found})
	}
}

func (p *poller) poll(ctx context.Context, next poll) {
	p.move(next.location)
	if p.location.Pending {
		return
	}
	if p.location.Problem != "" {
		p.publish(ctx, sample.Status{Health: sample.Down, Problem: p.location.Problem})
		return
	}
	if p.location.Starting {
		p.publish(ctx, p.tie(sample.Status{Health: sample.Loading}))
		return
	}
	gated := p.location.Main != nil
	stirred := !gated || p.gate.stirred(p.location.PIDs)
	onlyWorkers := gated && p.mainRested() && len(p.location.Workers) > 0
	p.due = p.due || (stirred && !onlyWorkers)
	for _, m := range p.meters {
		m.decide(stirred)
		// An old build tells which endpoints are off only when they are asked for.
		p.due = m.hasBegun() || p.due
	}
	if p.statusWanted() {
		before := p.status
		p.readStatus(ctx)
		if gated && stirred && !p.anyWork() && reflect.DeepEqual(before, p.status) {
			p.gate.falseAlarm()
		}
		p.gate.reset(p.location.PIDs)
		for _, m := range p.meters {
			m.excuse()
		}
	}
	for _, m := range p.meters {
		m.start(ctx, next.round)
	}
}

// mainRested reports whether the server's own process has not run at all since the
// last call. Its answer is then the same as before, whatever its workers did.
func (p *poller) mainRested() bool {
	before := p.mainCPU
	p.mainCPU = cpuTime([]int{p.location.Main.PID})
	return p.mainCPU == before
}

func (p *poller) statusWanted() bool {
	since := time.Since(p.askedAt)
	unsettled := p.status.Health == sample.Loading || p.status.Health == sample.Down || p.status.Health == ""
	for _, m := range p.status.Models {
		unsettled = unsettled || m.Health == sample.Loading
	}
	viaWorkers := len(p.meters) > 0
	for _, m := range p.meters {
		// Only a status that has just said "awake" makes it safe to ask for activity.
		if m.followsStatus() {
			return true
		}
		viaWorkers = viaWorkers && m.worker != nil && slices.Contains(p.location.Workers, m.worker)
	}
	switch {
	case p.stranger:
		return since > strangerEvery
	case p.location.Main == nil || unsettled:
		return since > time.Second || p.askedAt.IsZero()
	case viaWorkers && len(p.meters) == len(p.location.Workers):
		return (p.due && since > listEvery) || since > heartbeat
	}
	return p.due || since > heartbeat || p.mayHaveSlept()
}

// mayHaveSlept is true once for each idle spell that is long enough to put a model to sleep.
func (p *poller) mayHaveSlept() bool {
	for _, m := range p.meters {
		at := m.lastRead().Add(p.location.Main.Launch.SleepAfter + time.Second)
		if p.location.Main.Launch.SleepAfter > 0 && time.Now().After(at) && p.askedAt.Before(at) {
			return true
		}
	}
	return false
}

func (p *poller) anyWork() bool {
	for _, m := range p.meters {
		if m.atWork() {
			return true
		}
	}
	return false
}

func (p *poller) readStatus(ctx context.Context) {
	listed, err := p.ask(ctx)
	if err == nil && p.lostRunner(listed) {
		// A model being unloaded is listed for a moment after its runner has gone.
		time.Sleep(300 * time.Millisecond)
		listed, err = p.ask(ctx)
	}
	p.askedAt, p.due = time.Now(), false
	local := p.location.Main != nil
	switch {
	case ctx.Err() != nil:
		return
	case err == nil:
		if !p.answered && len(p.location.PIDs) == 0 { // its port has an owner by now
			p.collector.finder.LookAgain()
		}
		p.answered, p.listed = true, listed
		p.publish(ctx, p.tie(listed))
	case engines.Denied(err), errors.Is(err, syscall.EACCES):
		p.publish(ctx, sample.Status{Health: sample.Unauthorized, Problem: p.client.Explain(err)})
	case local && errors.Is(err, context.DeadlineExceeded) && p.gate.stirred(p.location.PIDs) && p.gate.load > workingLoad:
		p.due = true
		p.publish(ctx, p.tie(p.whileBusy()))
	case p.location.Instance() != "" && !p.answered && p.starting(err):
		p.publish(ctx, sample.Status{Health: sample.Loading})
	default:
		if !local { // another kind of server may come up in its place
			p.watcher, p.answered = nil, false
		}
		p.publish(ctx, sample.Status{Health: sample.Down, Problem: p.client.Explain(err)})
	}
}

// starting reports whether an error is that of a server which has yet to listen.
func (p *poller) starting(err error) bool {
	// A published port takes the connection, and drops it.
	dropped := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	if c := p.location.Container; c != nil && !c.HostNetwork && dropped {
		return time.Since(c.Started) < 10*time.Minute
	}
	// One that listens already was named by an address that is not its own.
	return !p.location.Listens && (errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT))
}

// whileBusy is the status of a server that is too hard at work to give one.
func (p *poller) whileBusy() sample.Status {
	if p.answered {
		return p.listed
	}
	if l := p.location.Main.Launch; l.Model != "" && l.Meter == engines.MeterHTTP {
		return sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: l.Model, Health: sample.Ready, File: l.File, Metered: true}}}
	}
	return sample.Status{Health: sample.Ready}
}

func (p *poller) ask(ctx context.Context) (sample.Status, error) {
	if p.location.Endpoint.URL == "" {
		return p.inferStatus(ctx), nil
	}
	patience := firstPatience
	if p.answered {
		if patience = laterPatience; p.location.Main == nil && p.anyWork() {
			patience = busyPatience
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, m := range p.meters {
		if m.followsStatus() {
			ctx = engines.More(ctx)
			break
		}
	}
	if p.watcher == nil {
		engine, err := recognise(ctx, p.collector.config.Engines, p.client)
		if p.stranger = answeredWrongly(err); err != nil {
			return sample.Status{}, err
		}
		p.engine, p.watcher = engine, engine.Watch(p.client)
		p.keepMeters(nil)
		p.announce()
	}
	p.server.known.Store(&Server{ID: p.collector.config.Host + "/" + p.server.key, Key: p.server.key, Engine: p.engine, Endpoint: p.location.Endpoint})
	return p.watcher.Status(ctx)
}

func (p *poller) publish(ctx context.Context, status sample.Status) {
	if status.Health != sample.Ready && status.Health != sample.Sleeping {
		for _, m := range p.meters {
			m.wanted, m.health = false, status.Health
		}
	}
	if reflect.DeepEqual(status, p.status) {
		return
	}
	p.status = status
	if status.Health == sample.Ready {
		p.server.wasReady.Store(true)
	}
	p.emit(sample.Sample{Status: &status})
	p.readShapes(ctx)
}
