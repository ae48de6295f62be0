package session

import (
	"context"
	"errors"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/engines/all"
	"llmtop/internal/pause"
	"llmtop/internal/probe/netns"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

var errNoCollector = errors.New("the collector is starting: try again")

// hubCall is something that a member asks of the hub, which can be in this process or another.
type hubCall[Request, Result any] struct {
	name string
	do   func(m *member, ctx context.Context, request Request) (Result, error)
}

func (c hubCall[Request, Result]) ask(ctx context.Context, l *local, request Request) (result Result, err error) {
	own, link := l.connection(ctx)
	switch {
	case own != nil:
		return c.do(own, ctx, request)
	case link != nil:
		return remote.Call[Request, nothing, Result](ctx, link, c.name, request, nil)
	}
	return result, errNoCollector
}

// askAcrossTakeover is for a call that changes nothing. If the collector's llmtop ends before it answers, the next is asked.
func (c hubCall[Request, Result]) askAcrossTakeover(ctx context.Context, l *local, request Request) (Result, error) {
	const tries, between = 5, 300 * time.Millisecond
	result, err := c.ask(ctx, l, request)
	for try := 1; err != nil && try < tries && pause.For(ctx, between); try++ {
		result, err = c.ask(ctx, l, request)
	}
	return result, err
}

func (c hubCall[Request, Result]) offer(calls Calls, m *member) {
	calls[c.name] = remote.Handle(func(ctx context.Context, request Request, _ func(nothing)) (Result, error) {
		return c.do(m, ctx, request)
	})
}

var (
	hubMeasure   = hubCall[[]int, string]{"measure", (*member).measure}
	hubDaemons   = hubCall[bool, daemons]{"daemons", (*member).daemons}
	hubPastKills = hubCall[nothing, int64]{"past-kills", (*member).awaitPastKills}
	hubEndpoint  = hubCall[string, endpoint]{"endpoint", (*member).endpoint}
	hubMark      = hubCall[mark, nothing]{"mark", (*member).mark}
	hubWake      = hubCall[string, nothing]{callWake, (*member).wake}
	hubLogTail   = hubCall[string, []string]{callLogTail, (*member).logTail}
	hubUsual     = hubCall[usualSpeeds, nothing]{"usual", (*member).setUsual}
	hubRecord    = hubCall[[]sample.Sample, nothing]{"record", (*member).record}
	hubFlush     = hubCall[nothing, nothing]{"flush", (*member).flush}
	hubProblem   = hubCall[string, string]{"history-problem", (*member).historyProblem}
)

func hubCalls(m *member) Calls {
	calls := Calls{}
	for _, call := range []interface{ offer(Calls, *member) }{
		hubMeasure, hubDaemons, hubPastKills, hubEndpoint, hubMark, hubWake, hubLogTail, hubUsual, hubRecord, hubFlush, hubProblem,
	} {
		call.offer(calls, m)
	}
	return calls
}

func (m *member) measure(ctx context.Context, gpus []int) (string, error) {
	collector, _ := m.collectorFor("")
	if collector == nil {
		return "", errNoCollector
	}
	return collector.Measure(ctx, gpus)
}

type daemons struct {
	Problems []string `json:"problems,omitempty"`
	Working  int      `json:"working,omitempty"`
}

func (m *member) daemons(ctx context.Context, waitForAll bool) (found daemons, _ error) {
	collector, _ := m.collectorFor("")
	if collector == nil {
		return found, errNoCollector
	}
	if waitForAll {
		select {
		case <-collector.DaemonsTried():
		case <-ctx.Done():
			return found, ctx.Err()
		}
	}
	problems, working, ok := collector.Daemons()
	if !ok {
		return found, errNoCollector
	}
	return daemons{problems, working}, nil
}

func (m *member) awaitPastKills(ctx context.Context, _ nothing) (unnamed int64, err error) {
	collector, _ := m.collectorFor("")
	if collector == nil {
		return 0, errNoCollector
	}
	select {
	case <-collector.PastTold():
	case <-ctx.Done():
	}
	return collector.UnnamedKills(), nil
}

// endpoint is how to send a server work. It only ever crosses the private socket.
type endpoint struct {
	// Engine is empty for a server that has not answered.
	Engine string `json:"engine"`
	URL    string `json:"url"`
	// The secrets are bytes, as text is cleaned on its way.
	Key      []byte `json:"key,omitempty"`
	User     []byte `json:"user,omitempty"`
	Password []byte `json:"password,omitempty"`
	Insecure bool   `json:"insecure,omitempty"`
	// NetworkOf is the process whose network the URL is in; zero for ours.
	NetworkOf int `json:"network_of,omitempty"`
}

func (m *member) endpoint(ctx context.Context, own string) (endpoint, error) {
	collector, key := m.collectorFor(own)
	if collector == nil {
		return endpoint{}, errNoCollector
	}
	for _, server := range collector.Servers() {
		if server.Key != key {
			continue
		}
		at := server.Endpoint
		found := endpoint{
			Engine: server.Engine.Name(), URL: at.URL, Insecure: at.Insecure,
			Key: []byte(at.Key), User: []byte(at.User), Password: []byte(at.Password),
		}
		if at.Dial != nil {
			found.NetworkOf = collector.MainPID(ctx, key)
		}
		return found, nil
	}
	return endpoint{}, nil
}

// open returns a nil engine where the server takes no requests.
func (e endpoint) open() (engines.Engine, engines.Endpoint) {
	at := engines.Endpoint{URL: e.URL, Key: string(e.Key), User: string(e.User), Password: string(e.Password), Insecure: e.Insecure}
	if e.NetworkOf != 0 {
		at.Dial = netns.Dialer(e.NetworkOf)
	}
	for _, engine := range all.Engines() {
		if engine.Name() == e.Engine {
			return engine, at
		}
	}
	return nil, at
}

// mark says that a sweep on a server began or ended. When a member leaves, its sweeps are marked as ended.
type mark struct {
	Server  string `json:"server"`
	Running bool   `json:"running"`
}

func (m *member) mark(_ context.Context, request mark) (nothing, error) {
	collector, key := m.collectorFor(request.Server)
	if collector == nil || key == "" {
		return nothing{}, errNoCollector
	}
	m.hub.mu.Lock()
	left := m.sweeping == nil
	if request.Running && !left {
		m.sweeping[key] = true
	} else {
		delete(m.sweeping, key)
	}
	m.hub.mu.Unlock()
	if !left {
		collector.Emit(sample.Sample{Server: key, Mark: &sample.Mark{Running: request.Running}})
	}
	return nothing{}, nil
}

func (m *member) wake(_ context.Context, own string) (nothing, error) {
	collector, key := m.collectorFor(own)
	if collector == nil {
		return nothing{}, errNoCollector
	}
	collector.AskNow(key)
	return nothing{}, nil
}

func (m *member) logTail(ctx context.Context, own string) ([]string, error) {
	collector, key := m.collectorFor(own)
	if collector == nil {
		return nil, errNoCollector
	}
	return collector.LogTail(ctx, key)
}

func (m *member) record(_ context.Context, samples []sample.Sample) (nothing, error) {
	m.hub.history.addRemote(m, samples)
	return nothing{}, nil
}

func (m *member) flush(ctx context.Context, _ nothing) (nothing, error) {
	m.hub.history.flush(ctx)
	return nothing{}, nil
}

func (m *member) historyProblem(ctx context.Context, known string) (string, error) {
	return m.hub.history.nextProblem(ctx, known)
}
