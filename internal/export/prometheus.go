package export

import (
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

// alarms are counted from zero for each server: Prometheus sees no rise in a series' first value.
var alarms = []monitor.Kind{monitor.OOMKill, monitor.GPUOOM, monitor.Crash, monitor.Restart, monitor.MemoryWarning, monitor.Slow}

// Prometheus serves the last snapshot as a page of metrics. A scrape reads
// nothing else, so it never touches a server.
type Prometheus struct {
	version string
	started time.Time

	mu      sync.Mutex
	last    monitor.Snapshot
	sources []Source
	// kept holds the series that outlive a snapshot.
	kept map[series]keptValue
}

// Source is a part of this llmtop that can fail while its snapshots go on.
type Source struct {
	Name string
	Up   bool
}

type series struct {
	family *family
	labels string
}

type keptValue struct {
	value float64
	seen  time.Time
}

// NewPrometheus counts the events that happen from started on.
func NewPrometheus(version string, started time.Time) *Prometheus {
	return &Prometheus{version: version, started: started, kept: map[series]keptValue{}}
}

// Add takes each snapshot in turn.
func (p *Prometheus) Add(s monitor.Snapshot, sources ...Source) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last, p.sources = s, sources
	for i := range s.Servers {
		e := &s.Servers[i]
		for _, kind := range alarms {
			p.count(kind, e.Host, e.ID, 0)
		}
		// An entry with no model repeats the totals of the last one, which are kept under its name.
		if e.Model == nil {
			continue
		}
		for f, total := range map[*family]*int64{generatedTokens: e.GeneratedTokens, promptTokens: e.PromptTokens, preemptions: e.Preemptions} {
			key := series{f, modelLabels(e)}
			if total != nil {
				p.kept[key] = keptValue{float64(*total), s.Time}
			} else if e.State == monitor.Busy || e.State == monitor.Up || e.State == monitor.Idle {
				delete(p.kept, key) // the old value would give a working server a rate of zero
			}
		}
	}
	for _, event := range s.Events {
		server := maybe.Value(event.ServerID)
		// A kill from before the start would be counted again by each run.
		if !event.Time.Before(p.started) {
			p.count(event.Kind, event.Host, server, 1)
		}
		key := series{lastEvent, labels("host", event.Host, "server", server, "kind", string(event.Kind))}
		p.kept[key] = keptValue{max(p.kept[key].value, seconds(event.Time)), s.Time}
	}
	p.forget(s)
}

func (p *Prometheus) count(kind monitor.Kind, host, server string, n float64) {
	keys := []series{{events, labels("host", host, "server", server, "kind", string(kind))}}
	if kind == monitor.OOMKill {
		keys = append(keys, series{oomKills, labels("host", host, "server", server)})
	}
	for _, key := range keys {
		p.kept[key] = keptValue{p.kept[key].value + n, p.last.Time}
	}
}

// forget drops old series, but not the events of a server that is still watched.
func (p *Prometheus) forget(s monitor.Snapshot) {
	watched := map[string]bool{}
	for i := range s.Servers {
		watched[serverLabels(&s.Servers[i])] = true
	}
	maps.DeleteFunc(p.kept, func(key series, v keptValue) bool {
		server, _, isEvent := strings.Cut(key.labels, `,kind="`)
		return s.Time.Sub(v.seen) > keepFor && (!isEvent || !watched[server])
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
	p.mu.Unlock()

	out[series{buildInfo, labels("version", p.version)}] = 1
	if !s.Time.IsZero() {
		out[series{snapshotTime, ""}] = seconds(s.Time)
	}
	for i := range s.Hosts {
		out.addHost(&s.Hosts[i])
	}
	for i := range s.Servers {
		// Until its first answer, a server is not known to be down.
		if e := &s.Servers[i]; !e.Pending || e.State != monitor.Down {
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
		out[series{f, labels}] = float64(*figure) / per
	}
}

func (out page) flag(f *family, labels string, on bool) {
	if out[series{f, labels}] = 0; on {
		out[series{f, labels}] = 1
	}
}

func (out page) text() (text []byte) {
	keys := slices.SortedFunc(maps.Keys(out), func(a, b series) int {
		if a.family != b.family {
			return strings.Compare(a.family.name, b.family.name)
		}
		return strings.Compare(a.labels, b.labels)
	})
	for i, key := range keys {
		name := "llmtop_" + key.family.name
		if i == 0 || keys[i-1].family != key.family {
			kind := "gauge"
			if strings.HasSuffix(name, "_total") {
				kind = "counter"
			}
			text = append(text, "# HELP "+name+" "+key.family.help+"\n# TYPE "+name+" "+kind+"\n"...)
		}
		if key.labels != "" {
			name += "{" + key.labels + "}"
		}
		text = append(strconv.AppendFloat(append(text, name+" "...), out[key], 'f', -1, 64), '\n')
	}
	return text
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
