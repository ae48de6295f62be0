package session

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

const (
	maxRecentDeaths = 64
	// Enough lines to tell what is loaded, and what each slot is doing.
	maxRecentFacts = 256
)

// recent keeps the past samples that a member needs when it joins a running collector.
type recent struct {
	standing stream.Standing
	start    sample.Sample
	deaths   []sample.Sample
	servers  map[string]*recentServer
	// keys lists the servers in the order in which they were found.
	keys []string
}

type recentServer struct {
	// readings has each model's last Activity that was really read.
	readings map[string]*sample.Activity
	// loads and work have the log's last facts about models and about requests.
	loads, work []loggedFact
}

type loggedFact struct {
	sample.LogFact
	model string
	// read is the Mono of its sample.
	read time.Duration
}

func (r *recent) apply(s sample.Sample) {
	if stream.Stands(s) {
		r.standing.Apply(s)
	}
	server := r.servers[s.Server]
	switch {
	case s.Start != nil:
		r.start, r.servers = s, map[string]*recentServer{}
	case s.Death != nil:
		r.deaths = keepLast(append(r.deaths, s), maxRecentDeaths)
	case s.Found != nil && server == nil:
		r.servers[s.Server] = &recentServer{readings: map[string]*sample.Activity{}}
		r.keys = append(r.keys, s.Server)
	case server == nil:
	case s.Gone != nil:
		delete(r.servers, s.Server)
		r.keys = slices.DeleteFunc(r.keys, func(key string) bool { return key == s.Server })
	case s.Status != nil && s.Status.Health == sample.Ready:
		maps.DeleteFunc(server.readings, func(name string, _ *sample.Activity) bool {
			return name != "" && !slices.ContainsFunc(s.Status.Models, func(m sample.Model) bool { return m.Name == name })
		})
	case s.Activity != nil && !s.Activity.Quiet && s.Activity.Problem == "":
		server.readings[s.Model] = s.Activity
	case s.Log != nil:
		server.log(s)
	}
}

func (r *recentServer) log(s sample.Sample) {
	for _, fact := range s.Log.Facts {
		list := &r.work
		if fact.Kind == sample.LogLoading || fact.Kind == sample.LogBuffer || fact.Kind == sample.LogLoaded {
			list = &r.loads
		}
		*list = append(*list, loggedFact{fact, s.Model, s.Mono})
	}
	r.loads, r.work = keepLast(r.loads, maxRecentFacts), keepLast(r.work, maxRecentFacts)
}

// oldLogs returns the kept facts as log samples marked Old, which set the state and add to no total.
func (r *recentServer) oldLogs(now time.Duration) (logs []sample.Sample) {
	facts := slices.Concat(r.loads, r.work)
	slices.SortStableFunc(facts, func(a, b loggedFact) int { return cmp.Compare(a.read, b.read) })
	for _, fact := range facts {
		if len(logs) == 0 || logs[len(logs)-1].Model != fact.model {
			logs = append(logs, sample.Sample{Model: fact.model, Log: &sample.Log{Old: true}})
		}
		fact.AgoMs += (now - fact.read).Milliseconds()
		log := logs[len(logs)-1].Log
		log.Facts = append(log.Facts, fact.LogFact)
	}
	return logs
}

func keepLast[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }
