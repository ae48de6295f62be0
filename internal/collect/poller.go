package collect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"llmtop/internal/collect/schedule"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// poller asks one server. It gathers the facts for the schedule, and does what that says.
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

	// listed is the server's own answer, and described adds what its processes show.
	listed, described sample.Status
	// status is what was last sent.
	status sample.Status
	// asked is the part of the schedule's facts that lasts from round to round.
	asked schedule.Server
	cpu   cpuWatch
	// mainCPU is the time that the server's own process had used by the last round.
	mainCPU time.Duration

	readers map[string]*reader
	// gaps has the length of the gap that each model is in, for those that are left alone.
	gaps    map[string]time.Duration
	packets *packets
	shapes  shapes
}

func (p *poller) emit(s sample.Sample) { p.collector.tell(p.server, s) }

// move takes in the round's location, and starts afresh if the server is a new one.
func (p *poller) move(at discover.Location) {
	was := p.location
	p.location = at
	p.asked.Changed = p.asked.Changed || !at.SameWorkers(was)
	switch {
	case p.client == nil || at.Instance() != was.Instance() || at.Endpoint.URL != was.Endpoint.URL:
		p.answered, p.cpu, p.packets = false, cpuWatch{}, nil
		p.server.wasReady.Store(false)
		p.status = sample.Status{} // a new run's status is news even if it reads the same
		p.connect()
	case !sameLogin(at.Endpoint, was.Endpoint):
		p.connect()
	}
	p.announce()
}

func sameLogin(a, b engines.Endpoint) bool {
	return a.Key == b.Key && a.User == b.User && a.Password == b.Password
}

func (p *poller) connect() {
	p.client, p.watcher, p.asked = engines.NewClient(p.location.Endpoint), nil, schedule.Server{}
	p.keepReaders(nil)
	if engine := p.location.Engine(); engine != nil {
		p.engine, p.watcher = engine, engine.Watch(p.client)
	}
}

func (p *poller) announce() {
	at := p.location
	found := sample.Found{
		Name: at.Label, Container: at.ContainerName(), Unit: at.Unit,
		Local: len(at.PIDs) > 0, Instance: at.Instance(), Notes: at.Notes,
	}
	if at.Endpoint.Dial == nil { // otherwise it would lead to something else out here
		found.URL = text.Clean(at.Endpoint.URL)
	}
	if p.engine != nil {
		found.Engine = p.engine.Name()
		found.Name = cmp.Or(at.Product, found.Engine) + " " + at.Label
	}
	found.Name = cmp.Or(at.Name, found.Name)
	if !reflect.DeepEqual(found, p.found) {
		p.found = found
		p.emit(sample.Sample{Found: &found})
	}
}

func (p *poller) poll(ctx context.Context, next poll) {
	p.move(next.location)
	switch {
	case p.location.Pending:
		return
	case p.location.Problem != "":
		p.asked = schedule.Server{} // it is asked as soon as that is over
		p.publish(ctx, sample.Status{Health: sample.Down, Problem: p.location.Problem})
		return
	case p.location.Starting:
		p.publish(ctx, p.addProcessFacts(sample.Status{Health: sample.Loading}))
		return
	}
	usedCPU := p.observe()
	readers, plan := p.plan()
	if plan.Status {
		readingFollows := false
		for i, m := range readers {
			if plan.Steps[i].Action.Asks() {
				m.emit(sample.Sample{Asking: &sample.Asking{}}) // from now on, silence means that the server is busy
				readingFollows = readingFollows || m.worker == nil
			}
		}
		p.refreshStatus(ctx, usedCPU, readingFollows)
		readers, plan = p.plan()
	}
	p.showGaps(ctx, readers, plan)
	p.showLoggedFlags(ctx)
	for i, m := range readers {
		m.take(ctx, plan.Steps[i], next.round)
	}
}

// observe takes in what has happened since the last round. It reports whether the server's processes have run.
func (p *poller) observe() (usedCPU bool) {
	if p.server.askNow.Swap(false) {
		p.asked.AskedAt, p.asked.Failures = time.Time{}, 0
		for _, m := range p.readers {
			m.renew()
		}
	}
	if main := p.location.Main; main != nil {
		usedCPU = p.cpu.worked(p.location.PIDs)
		before := p.mainCPU
		p.mainCPU = cpuTime([]int{main.PID})
		// If its own process has not run at all, its answer is the same as before, whatever its workers did.
		onlyWorkers := p.mainCPU == before && len(p.location.Workers) > 0
		p.asked.Changed = p.asked.Changed || (usedCPU && !onlyWorkers)
	}
	for _, m := range p.readers {
		m.observe(usedCPU)
	}
	return usedCPU
}

// plan has a step for each of the readers. It changes nothing.
func (p *poller) plan() ([]*reader, schedule.Plan) {
	at, facts := p.location, p.asked
	facts.Local, facts.Several = at.Main != nil, p.status.Several
	facts.CallerWaits = p.server.callerWaits.Load()
	facts.Unsettled = slices.Contains([]sample.Health{"", sample.Loading, sample.Down}, p.status.Health) ||
		slices.ContainsFunc(p.status.Models, func(m sample.Model) bool { return m.Health == sample.Loading })
	readers := slices.Collect(maps.Values(p.readers))
	_, listsRequests := p.watcher.(engines.Lister)
	facts.OnlyWorkers = len(readers) > 0 && len(readers) == len(at.Workers) && !listsRequests
	for _, m := range readers {
		facts.Models = append(facts.Models, m.facts())
		facts.OnlyWorkers = facts.OnlyWorkers && slices.Contains(at.Workers, m.worker)
	}
	return readers, schedule.Next(facts, time.Now())
}

// refreshStatus asks for the status, and keeps that from being taken for the server's work.
func (p *poller) refreshStatus(ctx context.Context, usedCPU, readingFollows bool) {
	before := p.status
	p.readStatus(ctx, readingFollows)
	p.readServed(ctx)
	if usedCPU && !p.anyWork() && reflect.DeepEqual(before, p.status) {
		p.cpu.learnNoise()
	}
	p.cpu.reset(p.location.PIDs)
	for _, m := range p.readers {
		m.discountQuestion()
	}
}

// readServed sends the requests that a proxy has finished.
func (p *poller) readServed(ctx context.Context) {
	lister, lists := p.watcher.(engines.Lister)
	if !lists || p.status.Health != sample.Ready {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, firstPatience)
	defer cancel()
	if served := lister.Served(ctx); served != nil {
		p.emit(sample.Sample{Served: served})
	}
}

func (p *poller) anyWork() bool {
	for _, m := range p.readers {
		if m.atWork() {
			return true
		}
	}
	return false
}

// showGaps sends the status again when a model's gap begins or ends.
func (p *poller) showGaps(ctx context.Context, readers []*reader, plan schedule.Plan) {
	gaps := map[string]time.Duration{}
	for i, step := range plan.Steps {
		if step.Action == schedule.LeaveAlone {
			gaps[readers[i].model] = step.Wait
		}
	}
	if !maps.Equal(gaps, p.gaps) {
		p.gaps = maps.Clone(gaps)
		p.publish(ctx, p.described)
	}
}

// withGaps says of each model that is left alone that its activity is not known, and why.
func (p *poller) withGaps(status sample.Status) sample.Status {
	if len(p.gaps) == 0 {
		return status
	}
	status.Models = slices.Clone(status.Models)
	for i := range status.Models {
		m := &status.Models[i]
		gap := p.gaps[m.Name]
		if gap == 0 || m.Health != sample.Ready {
			continue
		}
		length := fmt.Sprintf("%.0f s", gap.Seconds())
		if gap > 2*time.Minute {
			length = fmt.Sprintf("%.0f min", gap.Minutes())
		}
		m.Metered = false
		m.Notes = slices.Insert(slices.Clip(m.Notes), 0, sample.Note{
			Code:    sample.NoteLeftAlone,
			Message: "It was idle, and asking keeps it awake, so it is left alone for " + length + " to let it sleep.",
		})
	}
	return status
}

func (p *poller) publish(ctx context.Context, described sample.Status) {
	if described.Health != sample.Ready && described.Health != sample.Sleeping {
		for _, m := range p.readers {
			m.setHealth(described.Health)
		}
	}
	p.described = described
	status := p.withLoggedFlags(p.withGaps(described))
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
