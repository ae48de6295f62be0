package export

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

var began = time.Unix(1_800_000_000, 0)

func scrape(p *Prometheus) string {
	reply := httptest.NewRecorder()
	p.ServeHTTP(reply, nil)
	return reply.Body.String()
}

func wantLines(t *testing.T, p *Prometheus, prefix string, want ...string) {
	t.Helper()
	var got []string
	for line := range strings.Lines(scrape(p)) {
		if rest, found := strings.CutPrefix(line, prefix); found {
			got = append(got, strings.TrimSpace(rest))
		}
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("%s:\n got %q\nwant %q", prefix, got, want)
	}
}

func at(after time.Duration, servers ...monitor.Server) monitor.Snapshot {
	return monitor.Snapshot{Time: began.Add(after), Servers: servers}
}

func TestUnknownIsAbsentAndUnitsAreBase(t *testing.T) {
	p := NewPrometheus("1.0", began)
	s := at(0,
		monitor.Server{ID: "a", Model: new("m"), State: monitor.Up},
		monitor.Server{ID: "b", Model: new("m"), State: monitor.Idle, DecodeTokS: new(0.0), TTFTMs: new(250.0), CPUPercent: new(150.0), MemoryBytes: new(int64(22_870_700_001))},
		monitor.Server{ID: "b", Model: new("n"), State: monitor.Down},
		monitor.Server{ID: "c", State: monitor.Unauthorized},
		monitor.Server{ID: "d", State: monitor.Down, Pending: true},
	)
	s.Hosts = []monitor.Host{{Name: "h", CPUPercent: new(34.0), Bandwidth: &monitor.Bandwidth{GBs: 20.5, Source: "measured"}}, {Name: "far", Problem: new("no route")}}
	p.Add(s)
	wantLines(t, p, "llmtop_decode_tokens_per_second", `{server="b",model="m"} 0`)
	wantLines(t, p, "llmtop_time_to_first_token_seconds", `{server="b",model="m"} 0.25`)
	wantLines(t, p, "llmtop_cpu_cores", `{server="b"} 1.5`)
	wantLines(t, p, "llmtop_memory", `_bytes{server="b"} 22870700001`)
	wantLines(t, p, "llmtop_generated")
	wantLines(t, p, "llmtop_server_up", `{server="a"} 1`, `{server="b"} 1`, `{server="c"} 0`)
	wantLines(t, p, "llmtop_host", `_bandwidth_bytes_per_second{host="h",source="measured"} 20500000000`, `_cpu_ratio{host="h"} 0.34`, `_up{host="far"} 0`, `_up{host="h"} 1`)
}

func TestTokensOfAnUnloadedModelStayUnderItsNameForAnHour(t *testing.T) {
	p := NewPrometheus("", began)
	p.Add(at(0, monitor.Server{ID: "a", Model: new("m"), GeneratedTokens: new(int64(70))}))
	empty := monitor.Server{ID: "a", GeneratedTokens: new(int64(70))}
	p.Add(at(59*time.Minute, empty))
	wantLines(t, p, "llmtop_generated_tokens_total", `{server="a",model="m"} 70`)
	p.Add(at(61*time.Minute, empty))
	wantLines(t, p, "llmtop_generated_tokens_total")
}

func TestKillsCountFromZeroAndEarlierOnesOnlyShowTheirTime(t *testing.T) {
	p := NewPrometheus("", began)
	server := monitor.Server{ID: "a"}
	kill := func(after time.Duration) {
		s := at(max(after, 0), server)
		s.Events = []monitor.Event{{Time: began.Add(after), Kind: monitor.OOMKill, ServerID: &server.ID}}
		p.Add(s)
	}
	kill(-100 * time.Second)
	wantLines(t, p, "llmtop_oom_kills_total", `{server="a"} 0`)
	wantLines(t, p, "llmtop_last_event_timestamp_seconds", `{server="a",kind="oom_kill"} 1799999900`)
	kill(5 * time.Second)
	p.Add(at(48*time.Hour, server))
	wantLines(t, p, "llmtop_oom_kills_total", `{server="a"} 1`)
	wantLines(t, p, "llmtop_last_event_timestamp_seconds", `{server="a",kind="oom_kill"} 1800000005`)
	p.Add(at(50 * time.Hour))
	wantLines(t, p, "llmtop_oom_kills_total")
	wantLines(t, p, "llmtop_events_total")
	wantLines(t, p, "llmtop_last_event_timestamp_seconds")
}

func TestATotalThatBecomesUnknownLeavesThePage(t *testing.T) {
	p := NewPrometheus("", began)
	p.Add(at(0, monitor.Server{ID: "a", Model: new("m"), State: monitor.Busy, GeneratedTokens: new(int64(70))}))
	p.Add(at(time.Second, monitor.Server{ID: "a", Model: new("m"), State: monitor.Busy}))
	wantLines(t, p, "llmtop_generated_tokens_total")
}

func TestAnEventThatIsToldAgainCountsOnce(t *testing.T) {
	p := NewPrometheus("", began)
	tell := func(after time.Duration, id string, kind, was monitor.Kind) {
		s := at(after, monitor.Server{ID: "a"})
		s.Events = []monitor.Event{{ID: id, Time: began, Kind: kind, Was: maybe.NonZero(was), ServerID: new("a")}}
		p.Add(s)
	}
	const counted = `llmtop_events_total{server="a",kind=`
	tell(0, "death", monitor.Crash, "")
	tell(2*time.Second, "death", monitor.OOMKill, monitor.Crash)
	tell(3*time.Second, "death", monitor.OOMKill, monitor.OOMKill)
	tell(4*time.Second, "another", monitor.Crash, "")
	tell(time.Minute, "miss", monitor.CacheMiss, "")
	tell(2*time.Minute, "miss", monitor.CacheMiss, monitor.CacheMiss)
	for _, kind := range []string{"crash", "oom_kill", "cache_miss"} {
		wantLines(t, p, counted+`"`+kind+`"}`, "1")
	}
	tell(3*time.Minute, "another", monitor.OOMKill, monitor.Crash)
	wantLines(t, p, counted+`"oom_kill"}`, "1")
	wantLines(t, p, "llmtop_oom_kills_total", `{server="a"} 2`)
}

func TestRequestsAreCountedFromZeroAndNameNoCaller(t *testing.T) {
	p := NewPrometheus("", began)
	s := at(0, monitor.Server{ID: "a", Model: new("m"), State: monitor.Idle}, monitor.Server{ID: "hidden", Model: new("m"), State: monitor.Up})
	p.Add(s)
	const total = `llmtop_requests_total{server="a",model="m",outcome=`
	wantLines(t, p, total, `"cancelled"} 0`, `"done"} 0`, `"failed"} 0`)
	wantLines(t, p, `llmtop_requests_total{server="hidden"`)
	request := func(state requests.State, firstToken, total *float64) monitor.Request {
		caller := &monitor.Caller{Name: "aider", Address: new("10.0.0.7")}
		return monitor.Request{ServerID: "a", Model: new("m"), State: state, Caller: caller, TTFTMs: firstToken, TotalMs: total}
	}
	s.Requests = []monitor.Request{
		request(requests.Done, new(250.0), new(2000.0)), request(requests.Done, new(500.0), new(2e6)),
		request(requests.Failed, nil, new(0.0)), request(requests.Decode, new(1.0), nil),
	}
	p.Add(s)
	wantLines(t, p, total, `"cancelled"} 0`, `"done"} 2`, `"failed"} 1`)
	const buckets = `llmtop_request_first_token_seconds_bucket{server="a",model="m",le=`
	wantLines(t, p, buckets+`"0.`, `025"} 0`, `05"} 0`, `1"} 0`, `25"} 1`, `5"} 2`)
	wantLines(t, p, "llmtop_request_first_token_seconds_sum", `{server="a",model="m"} 0.75`)

	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape(p)))
	if err != nil {
		t.Fatal(err)
	}
	if h := families["llmtop_request_duration_seconds"].GetMetric()[0].GetHistogram(); h.GetSampleCount() != 3 || h.GetSampleSum() != 2002 {
		t.Errorf("the durations are %v", h)
	}
	if page := scrape(p); strings.Contains(page, "aider") || strings.Contains(page, "10.0.0.7") {
		t.Errorf("the page names the caller:\n%s", page)
	}
}

func TestAServersOwnHistogramsStandForItsRequests(t *testing.T) {
	p := NewPrometheus("", began)
	own := &sample.Histogram{Bounds: []float64{0.3}, Counts: []float64{4, 1}, Sum: 1.5}
	s := at(0, monitor.Server{ID: "a", Model: new("m"), State: monitor.Busy, Timings: &sample.Timings{FirstToken: own, Total: own}})
	s.Requests = []monitor.Request{{ServerID: "a", Model: new("m"), State: requests.Done, TotalMs: new(1.0)}, {ServerID: "a", State: requests.Done}}
	p.Add(s)
	wantLines(t, p, "llmtop_requests_total", `{server="a",model="m",outcome="unknown"} 5`)
	wantLines(t, p, "llmtop_request_first_token_seconds",
		`_bucket{server="a",model="m",le="0.3"} 4`, `_bucket{server="a",model="m",le="+Inf"} 5`, `_sum{server="a",model="m"} 1.5`, `_count{server="a",model="m"} 5`)
}

func TestAnyNameStaysOneLabel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := "x" + rapid.StringOf(rapid.RuneFrom([]rune("\"\\\n\r{},=# n1模"))).Draw(t, "name")
		p := NewPrometheus(name, began)
		p.Add(at(0, monitor.Server{ID: name, Host: name, Name: name + "\xff", Model: &name, GeneratedTokens: new(int64(7))}))
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(scrape(p)))
		found := families["llmtop_generated_tokens_total"].GetMetric()
		if err != nil || len(found) != 1 || found[0].GetLabel()[2].GetValue() != name || found[0].GetCounter().GetValue() != 7 {
			t.Errorf("read %v, %v", found, err)
		}
	})
}

func TestDocsNameEveryMetric(t *testing.T) {
	source, err := os.ReadFile("prometheus_names.go")
	docs, docsErr := os.ReadFile("../../docs/reference/metrics.md")
	if err != nil || docsErr != nil {
		t.Fatal(err, docsErr)
	}
	for _, rest := range strings.Split(string(source), `&family{"`)[1:] {
		if name, _, _ := strings.Cut(rest, `"`); !strings.Contains(string(docs), "`"+name+"`") {
			t.Errorf("docs/reference/metrics.md does not list %s", name)
		}
	}
}
