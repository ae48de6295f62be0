package prometheus_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"llmtop/internal/export"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

type prometheus struct{ client lab.Client }

// startPrometheus scrapes a URL each second, with the shipped rules loaded.
func startPrometheus(t *testing.T, target string) *prometheus {
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", lab.FreePort(t))
	rules, err := filepath.Abs("../../contrib/alerts.yml")
	lab.Check(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 500ms}\nrule_files: [%q]\n"+
		"scrape_configs: [{job_name: llmtop, static_configs: [{targets: [%q]}]}]\n", rules, strings.TrimPrefix(target, "http://"))
	lab.Check(t, os.WriteFile(dir+"/prometheus.yml", []byte(config), 0o600))
	lab.Start(t, lab.Command{Args: []string{
		lab.Program(t, "prometheus"), "--config.file", dir + "/prometheus.yml", "--storage.tsdb.path", dir + "/data", "--web.listen-address", address,
	}})
	p := &prometheus{lab.Client{URL: "http://" + address}}
	lab.Until(t, "Prometheus has scraped three times", func() bool { return len(p.query(t, "sum_over_time(up[1m]) >= 3", time.Now())) > 0 })
	return p
}

// query returns a value for each series, and none while Prometheus is not ready.
func (p *prometheus) query(t *testing.T, expr string, at time.Time) (values []float64) {
	t.Helper()
	_, body := p.client.Get(t, "/api/v1/query?"+url.Values{"query": {expr}, "time": {at.Format(time.RFC3339Nano)}}.Encode())
	var reply struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]any }
		}
	}
	if _ = json.Unmarshal([]byte(body), &reply); reply.Error != "" {
		t.Fatalf("%s: %s", expr, reply.Error)
	}
	for _, series := range reply.Data.Result {
		value, err := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64)
		lab.Check(t, err)
		values = append(values, value)
	}
	return values
}

func TestRateIsWhatTheClientReceived(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Args: []string{"--metrics"}})
	s := serve(t, "--interval", "250ms", server.URL)
	p := startPrometheus(t, s.client.URL)
	lab.Until(t, "Prometheus has the counter", func() bool { return len(p.query(t, "llmtop_generated_tokens_total", time.Now())) > 0 })
	from := time.Now()
	stream := server.Generate(t, lab.Request{Tokens: 200})
	run(t, s.until(t, `llmtop_generated_tokens_total\{.*\} [1-9]\d*`), "promtool", "check", "metrics")
	received := stream.Wait(t)

	// The window begins and ends in silence, so llmtop's lag of one round cannot move tokens out of it.
	lab.Until(t, "Prometheus sees the request done, and the server idle", func() bool {
		done := p.query(t, `llmtop_requests_total{outcome="done"}`, time.Now())
		idle := p.query(t, `min_over_time(llmtop_state{state="idle"}[2s])`, time.Now())
		return slices.Equal(done, []float64{1}) && slices.Equal(idle, []float64{1})
	})
	// rate() extrapolates from the first and the last scrape in its window, so this one is cut just around two of them.
	scrapeAt := func(at time.Time) time.Time {
		return time.UnixMilli(int64(math.Round(1000 * p.query(t, "timestamp(llmtop_generated_tokens_total)", at)[0])))
	}
	to := scrapeAt(time.Now())
	window := to.Sub(scrapeAt(from)) + time.Millisecond
	want := float64(received) / window.Seconds()
	got := p.query(t, fmt.Sprintf("rate(llmtop_generated_tokens_total[%dms])", window.Milliseconds()), to)
	if len(got) != 1 || !lab.Within(got[0], want, 0.01) {
		t.Errorf("rate() is %v, and the client received %.2f tokens a second", got, want)
	}
	t.Logf("rate() is %v, and the client received %.2f tokens a second", got, want)
	if firing := p.query(t, "ALERTS", to); len(firing) > 0 {
		t.Errorf("%d alerts on a healthy server", len(firing))
	}
}

// everything is a snapshot with the figures that need a GPU, a container or a kill.
func everything() monitor.Snapshot {
	share, size := new(0.5), new(int64(1000))
	return monitor.Snapshot{
		Time: time.Now(),
		Hosts: []monitor.Host{{
			Name: "box", CPUPercent: share, MemoryUsedBytes: size, MemoryTotalBytes: size, SwapUsedBytes: size, Bandwidth: &monitor.Bandwidth{GBs: 20},
			GPUs: []monitor.GPU{{
				Name: "H100", BusyPercent: share, MemoryUsedBytes: size, MemoryTotalBytes: size, PowerWatts: share, TemperatureC: share,
				Throttled: new("power"), Bandwidth: &monitor.Bandwidth{GBs: 3000},
			}},
		}},
		Servers: []monitor.Server{{
			ID: "box/8000", Host: "box", Engine: new("vllm"), Model: new("m"), State: monitor.Busy, Estimated: []monitor.Figure{"prompt_tok_s"},
			DecodeTokS: share, StreamTokS: share, PromptTokS: share, TTFTMs: share, GeneratedTokens: size, PromptTokens: size, Preemptions: size,
			SlotsBusy: size, SlotsTotal: size, Queued: size, KVUsed: share, CacheShare: share, DraftAcceptance: share, ContextTokens: size,
			CPUPercent: share, MemoryBytes: size, AnonymousBytes: size, SwapBytes: size, MemoryLimitBytes: size, ModelBytes: size,
			GPUMemoryBytes: size, CeilingTokS: share, CeilingUsed: share,
		}},
	}
}

func TestDashboardAndRulesFindTheirSeries(t *testing.T) {
	t.Parallel()
	metrics := export.NewPrometheus("test", time.Time{})
	metrics.Add(everything())
	exporter := lab.Client{URL: lab.Serve(t, metrics)}
	p := startPrometheus(t, exporter.URL)
	killed := everything()
	killed.Events = []monitor.Event{{Time: time.Now(), Kind: monitor.OOMKill, Host: "box", ServerID: new("box/8000")}}
	metrics.Add(killed, export.Source{Name: "history", Up: true})
	lab.Until(t, "the kill fires an alert", func() bool {
		return len(p.query(t, `ALERTS{alertname="LLMServerOOMKilled",alertstate="firing"}`, time.Now())) == 1
	})
	_, page := exporter.Get(t, "/metrics")
	run(t, page, "promtool", "check", "metrics")

	rules, err := os.ReadFile("../../contrib/alerts.yml")
	lab.Check(t, err)
	queries := regexp.MustCompile(`llmtop_\w+(\{.*?\})?`).FindAllString(string(rules), -1)
	queries = append(queries, dashboardQueries(t)...)
	for _, expr := range queries {
		if len(p.query(t, expr, time.Now())) == 0 {
			t.Errorf("no series: %s", expr)
		}
	}
}

// dashboardQueries fills in the variables as Grafana does.
func dashboardQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("../../contrib/grafana.json")
	lab.Check(t, err)
	filled := strings.NewReplacer("$host", "box", "$server", "box/8000", "$__rate_interval", "1m", "$__range", "1h").Replace(string(text))
	type target struct{ Expr, Query string }
	var dashboard struct {
		Panels                  []struct{ Targets []target }
		Annotations, Templating struct{ List []target }
	}
	lab.Check(t, json.Unmarshal([]byte(filled), &dashboard))
	targets := dashboard.Annotations.List
	for _, panel := range dashboard.Panels {
		targets = append(targets, panel.Targets...)
	}
	for _, target := range targets {
		queries = append(queries, target.Expr)
	}
	for _, variable := range dashboard.Templating.List {
		if m := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); m != nil {
			queries = append(queries, fmt.Sprintf("count by (%s) (%s)", m[2], m[1]))
		}
	}
	if len(queries) != strings.Count(filled, `"expr"`)+strings.Count(filled, "label_values") || len(queries) == 0 {
		t.Fatalf("found only %d of the dashboard's queries", len(queries))
	}
	return queries
}
