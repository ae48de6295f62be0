package export

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
)

// keepFor is how long a counter is still shown after its model or server has
// gone, so that a scrape sees its last rise and a reload goes on from there.
const keepFor = time.Hour

// crashWait is how long a crash's cause is waited for.
const crashWait = 10 * time.Second

// alarms are the kinds of event whose counters start at zero for each server: Prometheus sees no rise in a series' first value.
var alarms = []monitor.Kind{
	monitor.OOMKill, monitor.GPUOOM, monitor.Crash, monitor.Restart, monitor.MemoryWarning, monitor.Slow,
	monitor.CacheMiss, monitor.Truncated, monitor.Refused, monitor.OffGPU,
}

// Prometheus serves the last snapshot as a page of metrics. A scrape reads
// nothing else, so it never touches a server.
type Prometheus struct {
	version string
	started time.Time

	mu      sync.Mutex
	last    monitor.Snapshot
	sources []Source
	// kept holds the series that outlive a snapshot.
	kept     map[series]keptValue
	requests requestCounts
	// crashes are yet to be counted, oldest first.
	crashes []heldCrash
}

type heldCrash struct {
	event monitor.Event
	told  time.Time
}

// Source is a part of this llmtop that can fail while its snapshots go on.
type Source struct {
	Name string
	Up   bool
}

type series struct {
	family *family
	labels string
	part   histogramPart
}

type keptValue struct {
	value float64
	seen  time.Time
}

// NewPrometheus counts the events that happen from started on.
func NewPrometheus(version string, started time.Time) *Prometheus {
	return &Prometheus{version: version, started: started, kept: map[series]keptValue{}, requests: requestCounts{}}
}

// Add takes each snapshot in turn.
func (p *Prometheus) Add(s monitor.Snapshot, sources ...Source) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last, p.sources = s, sources
	for i := range s.Servers {
		e := &s.Servers[i]
		for _, kind := range alarms {
			p.raise(eventSeries(events, e.Host, e.ID, kind), 0)
		}
		p.raise(series{family: oomKills, labels: serverLabels(e)}, 0)
		p.keepTotals(e)
	}
	p.requests.add(&s)
	p.addEvents(&s)
	p.forget(s)
}

func (p *Prometheus) keepTotals(e *monitor.Server) {
	// An entry with no model repeats the totals of the last one, which are kept under its name.
	if e.Model == nil {
		return
	}
	canWork := e.State == monitor.Busy || e.State == monitor.Up || e.State == monitor.Idle
	for f, total := range map[*family]*int64{generatedTokens: e.GeneratedTokens, promptTokens: e.PromptTokens, preemptions: e.Preemptions} {
		key := series{family: f, labels: modelLabels(e)}
		if total != nil {
			p.kept[key] = keptValue{float64(*total), p.last.Time}
		} else if canWork {
			delete(p.kept, key) // the old value would give a working server a rate of zero
		}
	}
}

// addEvents counts each event once, however often it is told. A counter cannot take
// a crash back, so that waits for a moment in case it turns out to be a kill.
func (p *Prometheus) addEvents(s *monitor.Snapshot) {
	for _, e := range s.Events {
		waiting := slices.IndexFunc(p.crashes, func(c heldCrash) bool { return c.event.ID == e.ID })
		switch {
		case e.Was == nil && e.Kind == monitor.Crash:
			p.crashes = append(p.crashes, heldCrash{e, s.Time})
		case e.Was != nil && waiting >= 0:
			p.crashes = slices.Delete(p.crashes, waiting, waiting+1)
			e.Was = nil
			p.count(&e)
		default:
			p.count(&e)
		}
	}
	for len(p.crashes) > 0 && s.Time.Sub(p.crashes[0].told).Abs() >= crashWait {
		p.count(&p.crashes[0].event)
		p.crashes = p.crashes[1:]
	}
}

func (p *Prometheus) count(e *monitor.Event) {
	server := maybe.Value(e.ServerID)
	last := eventSeries(lastEvent, e.Host, server, e.Kind)
	// A restart that is folded into an earlier one still counts, so that a crash loop shows.
	at, repeated := e.Time, e.RestartedAgain()
	if repeated {
		at = p.last.Time
	}
	p.kept[last] = keptValue{max(p.kept[last].value, seconds(at)), p.last.Time}
	// A kill from before the start would be counted again by each run.
	if at.Before(p.started) {
		return
	}
	switch {
	case repeated:
		p.raise(eventSeries(events, e.Host, server, e.Kind), float64(e.Repeats))
	case e.Was == nil:
		p.raise(eventSeries(events, e.Host, server, e.Kind), 1)
	}
	if e.Kind == monitor.OOMKill && maybe.Value(e.Was) != monitor.OOMKill {
		p.raise(series{family: oomKills, labels: labels("host", e.Host, "server", server)}, 1)
	}
}

func (p *Prometheus) raise(key series, by float64) {
	p.kept[key] = keptValue{p.kept[key].value + by, p.last.Time}
}

func eventSeries(f *family, host, server string, kind monitor.Kind) series {
	return series{family: f, labels: labels("host", host, "server", server, "kind", string(kind))}
}

// forget drops old series, but not the events of a server that is still watched.
func (p *Prometheus) forget(s monitor.Snapshot) {
	watched := map[string]bool{}
	for i := range s.Servers {
		watched[serverLabels(&s.Servers[i])] = true
	}
	maps.DeleteFunc(p.kept, func(key series, v keptValue) bool {
		server, _, isEvent := strings.Cut(key.labels, `,kind="`)
		stays := isEvent && watched[server]
		return s.Time.Sub(v.seen) > keepFor && !stays
	})
}

// ServeHTTP answers a scrape.
func (p *Prometheus) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(p.page().text()) // a scraper that has gone needs no answer
}

func (p *Prometheus) page() page {
	out := page{}
	p.mu.Lock()
	s := p.last
	for _, source := range p.sources {
		out.flag(sourceUp, labels("source", source.Name), source.Up)
	}
	for key, v := range p.kept {
		out[key] = v.value
	}
	out.addRequests(p.requests)
	p.mu.Unlock()

	out[series{family: buildInfo, labels: labels("version", p.version)}] = 1
	if !s.Time.IsZero() {
		out[series{family: snapshotTime, labels: ""}] = seconds(s.Time)
	}
	for i := range s.Hosts {
		out.addHost(&s.Hosts[i])
	}
	for i := range s.Servers {
		// Until its first answer, a server is not known to be down.
		e := &s.Servers[i]
		if !e.Pending || e.State != monitor.Down {
			out.addServer(e)
			out.addModel(e)
		}
	}
	return out
}

// page holds each series once: Prometheus refuses a second value for one.
type page map[series]float64

// set leaves an unknown figure out. The figure is divided by per to reach its base unit.
func set[N int64 | float64](out page, f *family, labels string, figure *N, per float64) {
	if figure != nil {
		out[series{family: f, labels: labels}] = float64(*figure) / per
	}
}

func (out page) flag(f *family, labels string, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	out[series{family: f, labels: labels}] = value
}

func (out page) text() []byte {
	keys := slices.SortedFunc(maps.Keys(out), func(a, b series) int {
		return cmp.Or(cmp.Compare(a.family.name, b.family.name), cmp.Compare(a.labels, b.labels), cmp.Compare(a.part.order, b.part.order))
	})
	var text bytes.Buffer
	for i, key := range keys {
		name := "llmtop_" + key.family.name
		if i == 0 || keys[i-1].family != key.family {
			fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %s %s\n", name, key.family.help, name, key.metricType())
		}
		text.WriteString(name + key.part.suffix)
		if all := with(key.labels, "le", key.part.bound); all != "" {
			text.WriteString("{" + all + "}")
		}
		text.WriteString(" " + strconv.FormatFloat(out[key], 'f', -1, 64) + "\n")
	}
	return text.Bytes()
}

func (s series) metricType() string {
	switch {
	case s.part.suffix != "":
		return "histogram"
	case strings.HasSuffix(s.family.name, "_total"):
		return "counter"
	}
	return "gauge"
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels takes names and values in turn. An empty value is no label, as in Prometheus.
func labels(pairs ...string) string {
	var list []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			list = append(list, pair[0]+`="`+labelEscaper.Replace(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
		}
	}
	return strings.Join(list, ",")
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
