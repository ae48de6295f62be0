// Package discover works out which servers there are, and how to reach each: from the
// user's targets, the machine's processes and listeners, and its containers.
package discover

import (
	"cmp"
	"slices"
	"strconv"
	"sync/atomic"

	"llmtop/internal/child"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/text"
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
	// processes holds the engines' processes by instance, so that each is read once.
	processes map[string]*Process
	owners    owners
	last      []Location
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
	stale := f.stale.Swap(false)
	changed := f.table.Scan()
	if !stale && !changed && f.settled {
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
	var all locationList
	for _, t := range wish.Targets {
		all.add(f.targetLocation(t, local))
	}
	if wish.Discover {
		f.addFound(&all, local, wish.Hinted)
	}
	all.tellApart()
	return all.list
}

// addFound adds the servers that no target leads to.
func (f *Finder) addFound(all *locationList, local []Location, hinted []Target) {
	targets := slices.Clone(all.list)
	for _, l := range local {
		named := slices.ContainsFunc(targets, func(target Location) bool {
			if l.Main == nil {
				return target.ContainerID == l.ContainerID
			}
			return target.Main == l.Main
		})
		// If two processes want the same port, the later one is about to fail, so it gets no row.
		if !named && !all.taken[l.Key] && !f.launched(l) {
			all.add(l)
		}
	}
	for _, t := range hinted {
		l := f.targetLocation(t, local)
		if l.Main == nil && l.Container == nil && !all.taken[l.Key] {
			all.add(l)
		}
	}
}

// locationList gives each location a key and a label of its own.
type locationList struct {
	list  []Location
	taken map[string]bool
}

func (all *locationList) add(l Location) {
	if all.taken == nil {
		all.taken = map[string]bool{}
	}
	key := l.Key
	for n := 2; all.taken[l.Key]; n++ {
		l.Key = key + "#" + strconv.Itoa(n)
	}
	all.taken[l.Key] = true
	all.list = append(all.list, l)
}

// tellApart labels with their whole URLs those that would read the same, as http and https on one port do.
func (all *locationList) tellApart() {
	firstURL, shared := map[string]string{}, map[string]bool{}
	for _, l := range all.list {
		if l.Name == "" && l.ContainerID == "" {
			firstURL[l.Label] = cmp.Or(firstURL[l.Label], l.Endpoint.URL)
			shared[l.Label] = shared[l.Label] || firstURL[l.Label] != l.Endpoint.URL
		}
	}
	for i, l := range all.list {
		if shared[l.Label] && l.Endpoint.URL != "" {
			all.list[i].Label = text.Clean(l.Endpoint.URL)
		}
	}
}

// launched says whether a sweep started the server for one of its settings. Its end is no outage.
func (f *Finder) launched(l Location) bool {
	return l.Main != nil && slices.ContainsFunc(f.table.Kept(), func(p probe.Process) bool {
		return child.IsKeeper(p.Args) && f.table.Descends(l.Main.Process, p.PID)
	})
}

// readProcesses lists the engines' processes, and those of them that are servers: no workers, and no other's children.
func (f *Finder) readProcesses() (all, mains []*Process) {
	known := map[string]*Process{}
	for _, kept := range f.table.Kept() {
		p := f.processes[kept.Instance()]
		if p == nil || !slices.Equal(p.Args, kept.Args) {
			engine, launch, ok := f.recognise(kept.Args, kept.Env)
			if !ok {
				continue
			}
			p = &Process{Process: kept, Engine: engine, Launch: launch, ours: launch.Key != "" && probe.RunsAsUs(kept.PID)}
		}
		known[kept.Instance()] = p
		all = append(all, p)
		isChild := slices.ContainsFunc(mains, func(main *Process) bool { return f.table.Descends(kept, main.PID) })
		if !p.Launch.Worker && !isChild {
			mains = append(mains, p)
		}
	}
	f.processes = known
	return all, mains
}

// localLocations has the servers whose processes are in sight.
func (f *Finder) localLocations() []Location {
	all, mains := f.readProcesses()
	urls, settled := locate(mains, all)
	f.settled = settled
	locations := make([]Location, len(mains))
	for i, main := range mains {
		l := locationAt(main, urls[i])
		for _, p := range f.table.Tree(main.PID) {
			l.PIDs = append(l.PIDs, p.PID)
			worker := f.processes[p.Instance()]
			// A child with no model is only looking for GPUs.
			hasModel := worker != nil && (worker.Launch.File != "" || worker.Launch.Model != "")
			if hasModel && worker != main {
				l.Workers = append(l.Workers, worker)
			}
		}
		locations[i] = l
	}
	return locations
}

func locationAt(main *Process, url string) Location {
	l := Location{Main: main, Listens: main.listens, Product: main.Launch.Product}
	l.Endpoint = engines.Endpoint{URL: url, Insecure: main.Launch.TLS}
	// While the URL is a guess, another program may be behind it.
	if main.url != "" || main.seenAt != "" {
		l.Endpoint.Key = main.OwnKey()
	}
	if url != "" {
		at := AddressOf(url)
		l.Key, l.Label = text.Clean(at.key()), text.Clean(at.label())
		return l
	}
	l.Key, l.Label = pidNames(main.PID)
	l.Starting = opensNoPortYet(main)
	if !l.Starting {
		l.Problem = "where it listens is not known: name it as a target"
	}
	return l
}

func pidNames(pid int) (key, label string) {
	return "pid-" + strconv.Itoa(pid), "pid " + strconv.Itoa(pid)
}
