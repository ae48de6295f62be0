package session

import (
	"slices"
	"time"

	"llmtop/internal/discover"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

// A server that is no longer found, as its process has ended, keeps its row this long.
const keepUncoveredFor = 30 * time.Second

// After a change of collector, ticks wait this long for the servers' first answers. A server that hangs
// has its status well before then, but a busy machine can take seconds to ask at all.
const awaitAnswersFor = 10 * time.Second

// view filters the shared collector's samples for one reader, so that they look like those of its own collector:
// they begin with a Start, cover only the reader's servers under the reader's keys, and tick at its interval.
type view struct {
	// wishes are the ids of the discover.Wish values whose servers it shows.
	wishes []int
	// all is set when one of them is for every server on the machine.
	all          bool
	interval     time.Duration
	bandwidthGBs float64
	emit         func(sample.Sample)
	// resumes is set where the reader has had figures before. A server that has yet to answer would look down to it.
	resumes bool

	// shown has its servers by the collector's keys. It is nil until the view has begun.
	shown map[string]*shownServer
	// began and nextTick are by the collector's clock.
	began, nextTick time.Duration
	// early is set during the quick first rounds, until its servers have had their first rates.
	early bool
	// earlierDeaths are from before it began. They are sent once its servers have been.
	earlierDeaths []sample.Sample
}

type shownServer struct {
	discover.Alias
	// read has the models of which it has had a real reading.
	read map[string]bool
	// covered is when a wish last covered it.
	covered time.Duration
	// answered is set once its status has gone out.
	answered bool
}

// collectorState is the collector's state as a sample goes out.
type collectorState struct {
	recent   *recent
	aliases  discover.Aliases
	interval time.Duration
	early    bool
}

func (v *view) pass(s sample.Sample, now collectorState) {
	if s.Start != nil {
		v.begin(s, s, now.recent)
		return
	}
	if v.shown == nil {
		v.begin(now.recent.start, s, now.recent)
	}
	switch {
	case s.Tick != nil:
		v.tick(s, now)
	case s.Death != nil:
		v.passDeath(s, now)
	case v.superseded(s, now):
	case s.GPUs != nil:
		v.send(v.withOwnKeys(s))
	case s.Server == "":
		v.send(s)
	default:
		v.passServer(s, now)
	}
}

// begin sends a Start, and what is known of the machine, all as of the sample at.
func (v *view) begin(start, at sample.Sample, recent *recent) {
	v.resumes = v.resumes || v.shown != nil
	v.shown, v.began, v.nextTick, v.early = map[string]*shownServer{}, at.Mono, 0, true
	own := *start.Start
	own.Interval = v.interval
	v.send(asOf(at, sample.Sample{Start: &own}))
	if v.bandwidthGBs > 0 {
		v.send(asOf(at, sample.Sample{Bandwidth: &sample.Bandwidth{GBs: v.bandwidthGBs, Source: sample.FromFlag}}))
	}
	for _, s := range recent.standing.Samples() {
		if s.Server == "" && s.Start == nil {
			v.send(asOf(at, s))
		}
	}
	v.earlierDeaths = slices.Clone(recent.deaths)
}

// superseded reports whether s is a gauge that a quicker collector will read again before this view's next tick.
func (v *view) superseded(s sample.Sample, now collectorState) bool {
	gauge := s.Machine != nil || s.Usage != nil || s.GPUs != nil
	return gauge && !v.early && now.interval < v.interval && s.Mono < v.nextTick-now.interval
}

func (v *view) tick(s sample.Sample, now collectorState) {
	if now.aliases[v.wishes[0]] == nil {
		return // the round began before the wish came
	}
	for _, key := range now.recent.keys {
		server := v.show(key, s, now)
		if server == nil {
			continue
		}
		if _, covered := v.alias(key, now); covered {
			server.covered = s.Mono
		} else if s.Mono-server.covered > keepUncoveredFor {
			v.passServer(asOf(s, sample.Sample{Server: key, Gone: &sample.Gone{}}), now)
		}
	}
	for _, death := range v.earlierDeaths {
		v.passDeath(asOf(s, asPast(death)), now)
	}
	v.earlierDeaths = nil
	if v.awaitsAnswers(s.Mono) {
		return
	}
	v.early = v.early && now.early
	if !v.early && s.Mono < v.nextTick-now.interval/2 {
		return
	}
	if v.early {
		v.nextTick = s.Mono
	}
	// Counting from when the tick was due keeps the mean interval right where it is no multiple of the collector's.
	v.nextTick = max(v.nextTick+v.interval, s.Mono+v.interval*3/4)
	v.send(s)
}

func (v *view) awaitsAnswers(now time.Duration) bool {
	if !v.resumes || now-v.began > awaitAnswersFor {
		return false
	}
	for _, server := range v.shown {
		if !server.answered {
			return true
		}
	}
	return false
}

// passDeath leaves out the servers that only others wish for.
func (v *view) passDeath(s sample.Sample, now collectorState) {
	switch {
	case v.all:
	case now.aliases[v.wishes[0]] == nil: // which servers the wish covers is not known yet
		v.earlierDeaths = append(v.earlierDeaths, s)
		return
	default:
		s.Death = s.Death.Only(func(subject sample.Subject) bool {
			_, covered := v.alias(subject.Key, now)
			namedLog := subject.Key == "" && subject.Unit == ""
			return covered || v.shown[subject.Key] != nil || namedLog
		})
	}
	v.send(v.withOwnKeys(s))
}

func (v *view) passServer(s sample.Sample, now collectorState) {
	key := s.Server
	server := v.show(key, s, now)
	if server == nil {
		return
	}
	if s.Gone != nil {
		delete(v.shown, key)
	}
	firstReading := s.Activity != nil && s.Activity.Problem == "" && !server.read[s.Model]
	if firstReading {
		// A quiet reading only says that nothing changed, so a new reader gets the last full one instead.
		known := now.recent.servers[key]
		if s.Activity.Quiet && known != nil && known.readings[s.Model] != nil {
			s.Activity = known.readings[s.Model]
		}
		server.read[s.Model] = true
	}
	v.sendServer(server, s)
}

// show returns the server if a wish covers it, or did. The first time, it sends what is known of it.
func (v *view) show(key string, at sample.Sample, now collectorState) *shownServer {
	if server := v.shown[key]; server != nil {
		return server
	}
	alias, covered := v.alias(key, now)
	if !covered {
		return nil
	}
	server := &shownServer{Alias: alias, read: map[string]bool{}, covered: at.Mono}
	v.shown[key] = server
	known := now.recent.servers[key]
	if known == nil {
		return server
	}
	for _, s := range now.recent.standing.Samples() {
		if s.Server == key {
			v.sendServer(server, asOf(at, s))
		}
	}
	for _, s := range known.oldLogs(at.Mono) {
		v.sendServer(server, asOf(at, s))
	}
	return server
}

func (v *view) alias(key string, now collectorState) (discover.Alias, bool) {
	for _, wish := range v.wishes {
		if alias, ok := now.aliases[wish][key]; ok {
			return alias, true
		}
	}
	return discover.Alias{}, false
}

// collectorKey is empty for a server that the view does not show.
func (v *view) collectorKey(own string) string {
	for key, server := range v.shown {
		if server.Key == own {
			return key
		}
	}
	return ""
}

func (v *view) sendServer(server *shownServer, s sample.Sample) {
	s.Server = server.Key
	server.answered = server.answered || s.Status != nil
	if s.Found != nil && server.Name != "" {
		found := *s.Found
		found.Name = server.Name
		s.Found = &found
	}
	v.send(s)
}

// withOwnKeys renames the servers that are named inside a sample: in a death, and in a GPU's processes.
// It changes copies, as other views share what s points to.
func (v *view) withOwnKeys(s sample.Sample) sample.Sample {
	rename := func(key *string) {
		if server := v.shown[*key]; server != nil {
			*key = server.Key
		}
	}
	if s.Death != nil {
		s.Death = new(*s.Death)
		s.Death.Subjects = slices.Clone(s.Death.Subjects)
		for i := range s.Death.Subjects {
			rename(&s.Death.Subjects[i].Key)
		}
	}
	if s.GPUs != nil {
		s.GPUs = new(*s.GPUs)
		s.GPUs.Devices = slices.Clone(s.GPUs.Devices)
		for i := range s.GPUs.Devices {
			g := &s.GPUs.Devices[i]
			g.Processes, g.ClosedServers = slices.Clone(g.Processes), slices.Clone(g.ClosedServers)
			for j := range g.Processes {
				rename(&g.Processes[j].Server)
			}
			for j := range g.ClosedServers {
				rename(&g.ClosedServers[j])
			}
		}
	}
	return s
}

// asPast marks a death as found afterwards, for a reader that joined after it happened.
func asPast(s sample.Sample) sample.Sample {
	s.Death = new(*s.Death)
	s.Death.Evidence = slices.Clone(s.Death.Evidence)
	for i := range s.Death.Evidence {
		s.Death.Evidence[i].Past = true
	}
	return s
}

func (v *view) send(s sample.Sample) {
	s.Mono -= v.began
	v.emit(s)
}

// asOf returns s with the host and the times of another sample.
func asOf(at, s sample.Sample) sample.Sample {
	if s.Callers != nil {
		s.Callers = stream.Aged(s.Callers, at.Mono-s.Mono)
	}
	s.Host, s.Time, s.Mono = at.Host, at.Time, at.Mono
	return s
}
