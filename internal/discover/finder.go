// Package discover works out which servers there are, and how to reach each: from the
// user's targets, the machine's processes and listeners, and its containers.
package discover

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"llmtop/internal/child"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// Options say what to look for.
type Options struct {
	Engines []engines.Engine
	Targets []Target
	// Discover adds the servers found on this machine to the Targets, and those of Hinted that are not among them.
	Discover bool
	Hinted   []Target
}

// Finder works out where the servers are. Only LookAgain, SetWishes and Aliases may be called beside its other methods.
type Finder struct {
	options Options
	table   *probe.Table
	// programs holds the engines' processes by instance, so that each is read once.
	programs map[string]*Process
	owners   owners
	last     []Location
	// settled is false while a process has yet to show where it listens.
	settled    bool
	containers *containerwatch.Watcher
	// stale is set when a container has changed.
	stale atomic.Bool

	wishes   atomic.Pointer[[]Wish]
	aliases  atomic.Pointer[Aliases]
	unwanted map[string]bool
}

// NewFinder returns a finder that has not looked yet.
func NewFinder(options Options, containers *containerwatch.Watcher) *Finder {
	f := &Finder{options: options, containers: containers}
	f.wishes.Store(&[]Wish{{Targets: options.Targets, Discover: options.Discover, Hinted: options.Hinted}})
	f.table = probe.NewTable(func(args []string) bool {
		_, _, ok := f.recognise(args, nil)
		return ok || child.IsKeeper(args)
	})
	return f
}

func (f *Finder) recognise(args, env []string) (engines.Engine, engines.Launch, bool) {
	if len(args) > 0 {
		for _, engine := range f.options.Engines {
			if launch, ok := engine.Launch(args, env); ok {
				return engine, launch, true
			}
		}
	}
	return nil, engines.Launch{}, false
}

// LookAgain says that something has changed which the process table does not show.
func (f *Finder) LookAgain() { f.stale.Store(true) }

// Locations lists the servers as of now. It is cheap while nothing changes.
func (f *Finder) Locations() []Location {
	if stale, changed := f.stale.Swap(false), f.table.Scan(); !stale && !changed && f.settled {
		f.unwanted = nil
		return f.last
	}
	local := f.withContainers(f.localLocations())
	f.owners.listed = false
	f.last = f.grant(local)
	return f.last
}

// locationsOf lists the servers that a wish covers, under the keys that it gives them.
func (f *Finder) locationsOf(wish Wish, local []Location) []Location {
	var sites []Location
	taken := map[string]bool{}
	add := func(s Location) {
		key := s.Key
		for n := 2; taken[s.Key]; n++ {
			s.Key = key + "#" + strconv.Itoa(n)
		}
		taken[s.Key] = true
		sites = append(sites, s)
	}
	named := map[*Process]bool{}
	inNamed := map[string]bool{}
	for _, t := range wish.Targets {
		s := f.targetLocation(t, local)
		named[s.Main], inNamed[s.ContainerID] = true, true
		add(s)
	}
	if wish.Discover {
		for _, s := range slices.DeleteFunc(slices.Clone(local), f.launched) {
			// Of two processes that want one port, the later is about to fail.
			if (s.Main != nil && !named[s.Main] || s.Main == nil && !inNamed[s.ContainerID]) && !taken[s.Key] {
				add(s)
			}
		}
		for _, t := range wish.Hinted {
			if s := f.targetLocation(t, local); s.Main == nil && s.Container == nil && !taken[s.Key] {
				add(s)
			}
		}
	}
	return sites
}

// launched says whether a sweep started the server for one of its settings. Its end is no outage.
func (f *Finder) launched(s Location) bool {
	return s.Main != nil && slices.ContainsFunc(f.table.Kept(), func(p probe.Process) bool {
		return child.IsKeeper(p.Args) && f.table.Descends(s.Main.Process, p.PID)
	})
}

// localSites has a site for each engine's process that is no other's child.
func (f *Finder) localLocations() []Location {
	var all, mains []*Process
	known := map[string]*Process{}
	for _, p := range f.table.Kept() {
		prog := f.programs[p.Instance()]
		if prog == nil || !slices.Equal(prog.Args, p.Args) {
			engine, launch, ok := f.recognise(p.Args, probe.Environ(p.PID))
			if !ok {
				continue
			}
			prog = &Process{Process: p, Engine: engine, Launch: launch}
		}
		known[p.Instance()] = prog
		all = append(all, prog)
		if !prog.Launch.Worker && !slices.ContainsFunc(mains, func(m *Process) bool { return f.table.Descends(p, m.PID) }) {
			mains = append(mains, prog)
		}
	}
	f.programs = known
	var sites []Location
	urls, settled := locate(mains, all)
	f.settled = settled
	for i, main := range mains {
		s := Location{Main: main, Listens: main.listens, Endpoint: engines.Endpoint{URL: urls[i], Insecure: main.Launch.TLS}}
		if at := AddressOf(urls[i]); urls[i] != "" {
			s.Key, s.Label = sample.Clean(at.key()), sample.Clean(at.label())
		} else {
			s.Key, s.Label = "pid-"+strconv.Itoa(main.PID), "pid "+strconv.Itoa(main.PID)
			s.Problem = "where it listens is not known: name it as a target"
		}
		for _, p := range f.table.Tree(main.PID) {
			s.PIDs = append(s.PIDs, p.PID)
			// A child with no model is only looking for GPUs.
			if w := known[p.Instance()]; w != nil && w != main && (w.Launch.File != "" || w.Launch.Model != "") {
				s.Workers = append(s.Workers, w)
			}
		}
		sites = append(sites, s)
	}
	return sites
}

// targetSite ties a target to the process that serves it, if that is on this machine.
func (f *Finder) targetLocation(t Target, local []Location) Location {
	if name, ok := strings.CutPrefix(t.URL, "docker://"); ok {
		s := f.namedContainerLocation(name, local)
		s.Key, s.Name = cmp.Or(t.Name, name), cmp.Or(t.Name, s.Name)
		s.Endpoint.User, s.Endpoint.Password = t.User, t.Password
		s.Endpoint.Key, s.Endpoint.Insecure = t.Key, s.Endpoint.Insecure || t.Insecure
		f.settled = f.settled && !s.Pending
		return s
	}
	at := AddressOf(t.URL)
	s := Location{}
	if i := slices.IndexFunc(local, func(l Location) bool { return l.Endpoint.URL != "" && l.Endpoint.Dial == nil && serves(l, at) }); i >= 0 {
		s = local[i]
	} else if at.Loopback() {
		if s.PIDs = f.owners.tree(f.table, at.Port); s.PIDs != nil {
			owner, _ := f.table.Get(s.PIDs[0])
			s.Scope = f.scopeOf(owner, f.containers.Containers())
			s.MayForward = !strings.Contains(owner.Name, "llama") && owner.Name != "server"
		}
	}
	s.Key, s.Name, s.Label = sample.Clean(at.key()), t.Name, sample.Clean(at.label())
	if t.Name != "" {
		s.Key = t.Name
	}
	s.Endpoint = t.endpoint()
	return s
}
