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

	"llmtop/internal/monitor"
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
	docs, docsErr := os.ReadFile("../../docs/prometheus.md")
	if err != nil || docsErr != nil {
		t.Fatal(err, docsErr)
	}
	for _, rest := range strings.Split(string(source), `&family{"`)[1:] {
		if name, _, _ := strings.Cut(rest, `"`); !strings.Contains(string(docs), "`"+name+"`") {
			t.Errorf("docs/prometheus.md does not list %s", name)
		}
	}
}
