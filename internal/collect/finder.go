package collect

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"llmtop/internal/child"
	"llmtop/internal/collect/fleet"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// finder works out each round's sites from the targets and the machine's processes.
type finder struct {
	config Config
	table  *probe.Table
	// programs holds the engines' processes by instance, so that each is read once.
	programs map[string]*program
	owners   owners
	last     []site
	// settled is false while a process has yet to show where it listens.
	settled bool
	fleet   *fleet.Fleet
	// stale is set when a container has changed.
	stale atomic.Bool
}

func newFinder(config Config) *finder {
	f := &finder{config: config}
	f.table = probe.NewTable(func(args []string) bool {
		_, _, ok := f.recognise(args, nil)
		return ok || child.IsKeeper(args)
	})
	return f
}

func (f *finder) recognise(args, env []string) (engines.Engine, engines.Launch, bool) {
	if len(args) > 0 {
		for _, engine := range f.config.Engines {
			if launch, ok := engine.Launch(args, env); ok {
				return engine, launch, true
			}
		}
	}
	return nil, engines.Launch{}, false
}

func (f *finder) sites() []site {
	if stale, changed := f.stale.Swap(false), f.table.Scan(); !stale && !changed && f.settled {
		return f.last
	}
	local := f.withContainers(f.localSites())
	f.owners.listed = false
	var sites []site
	taken := map[string]bool{}
	add := func(s site) {
		key := s.key
		for n := 2; taken[s.key]; n++ {
			s.key = key + "#" + strconv.Itoa(n)
		}
		taken[s.key] = true
		sites = append(sites, s)
	}
	named := map[*program]bool{}
	inNamed := map[string]bool{}
	for _, t := range f.config.Targets {
		s := f.targetSite(t, local)
		named[s.main], inNamed[s.containerID] = true, true
		add(s)
	}
	if f.config.Discover {
		for _, s := range slices.DeleteFunc(slices.Clone(local), f.launched) {
			// Of two processes that want one port, the later is about to fail.
			if (s.main != nil && !named[s.main] || s.main == nil && !inNamed[s.containerID]) && !taken[s.key] {
				add(s)
			}
		}
		if url := f.config.OllamaURL; url != "" {
			if s := f.targetSite(Target{URL: url}, local); s.main == nil && s.container == nil && !taken[s.key] {
				add(s)
			}
		}
	}
	f.last = sites
	return sites
}

// launched says whether a sweep started the server for one of its settings. Its end is no outage.
func (f *finder) launched(s site) bool {
	return s.main != nil && slices.ContainsFunc(f.table.Kept(), func(p probe.Process) bool {
		return child.IsKeeper(p.Args) && f.table.Descends(s.main.Process, p.PID)
	})
}

// localSites has a site for each engine's process that is no other's child.
func (f *finder) localSites() []site {
	var all, mains []*program
	known := map[string]*program{}
	for _, p := range f.table.Kept() {
		prog := f.programs[p.Instance()]
		if prog == nil || !slices.Equal(prog.Args, p.Args) {
			engine, launch, ok := f.recognise(p.Args, probe.Environ(p.PID))
			if !ok {
				continue
			}
			prog = &program{Process: p, engine: engine, launch: launch}
		}
		known[p.Instance()] = prog
		all = append(all, prog)
		if !prog.launch.Worker && !slices.ContainsFunc(mains, func(m *program) bool { return f.table.Descends(p, m.PID) }) {
			mains = append(mains, prog)
		}
	}
	f.programs = known
	var sites []site
	urls, settled := locate(mains, all)
	f.settled = settled
	for i, main := range mains {
		s := site{main: main, listens: main.listens, endpoint: engines.Endpoint{URL: urls[i], Insecure: main.launch.TLS}}
		if at := placeOf(urls[i]); urls[i] != "" {
			s.key, s.label = sample.Clean(at.key()), sample.Clean(at.label())
		} else {
			s.key, s.label = "pid-"+strconv.Itoa(main.PID), "pid "+strconv.Itoa(main.PID)
			s.problem = "where it listens is not known: name it as a target"
		}
		for _, p := range f.table.Tree(main.PID) {
			s.pids = append(s.pids, p.PID)
			// A child with no model is only looking for GPUs.
			if w := known[p.Instance()]; w != nil && w != main && (w.launch.File != "" || w.launch.Model != "") {
				s.workers = append(s.workers, w)
			}
		}
		sites = append(sites, s)
	}
	return sites
}

// targetSite ties a target to the process that serves it, if that is on this machine.
func (f *finder) targetSite(t Target, local []site) site {
	if name, ok := strings.CutPrefix(t.URL, "docker://"); ok {
		s := f.namedContainerSite(name, local)
		s.key, s.name = cmp.Or(t.Name, name), cmp.Or(t.Name, s.name)
		s.endpoint.Key, s.endpoint.Insecure = t.Key, s.endpoint.Insecure || t.Insecure
		f.settled = f.settled && !s.pending
		return s
	}
	at := placeOf(t.URL)
	s := site{}
	if i := slices.IndexFunc(local, func(l site) bool { return l.endpoint.URL != "" && l.endpoint.Dial == nil && serves(l, at) }); i >= 0 {
		s = local[i]
	} else if at.loopback() {
		if s.pids = f.owners.tree(f.table, at.port); s.pids != nil {
			owner, _ := f.table.Get(s.pids[0])
			s.home = f.homeOf(owner, f.fleet.Containers())
			s.mayForward = !strings.Contains(owner.Name, "llama") && owner.Name != "server"
		}
	}
	s.key, s.name, s.label = sample.Clean(at.key()), t.Name, sample.Clean(at.label())
	if t.Name != "" {
		s.key = t.Name
	}
	s.endpoint = engines.Endpoint{URL: t.URL, Key: t.Key, Insecure: t.Insecure}
	return s
}
