package history

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

const day = 24 * time.Hour

// busySamples are half a minute of a real server whose four slots all work.
func busySamples(b *testing.B) []sample.Sample {
	u := lab.NewUser(b)
	server := lab.StartLlama(b, lab.Options{Model: lab.Small, Args: []string{"--metrics", "-np", "4", "-c", "16384"}})
	defer server.Kill()
	for range 4 {
		server.Generate(b, lab.Request{Tokens: 4000}).WaitFor(b, 1)
	}
	if r := u.Run(b, "watch", "--count", "24", "--record", "busy", server.URL); r.Code != 0 {
		b.Fatalf("%+v", r)
	}
	return samplesOf(b, u.Home+"/busy")
}

// fill records those rounds over and over until end, as one run. Blocks are
// packed apart, so the repetition saves nothing.
func fill(b *testing.B, samples []sample.Sample, length time.Duration, end time.Time) (dir string) {
	dir = b.TempDir()
	w := history.OpenStore(dir, history.DefaultLimits, nil)
	isTick := func(s sample.Sample) bool { return s.Tick != nil }
	head := slices.IndexFunc(samples, isTick) + 1
	head += slices.IndexFunc(samples[head:], isTick) + 1
	for !isTick(samples[len(samples)-1]) {
		samples = samples[:len(samples)-1]
	}
	lap := samples[len(samples)-1].Mono - samples[head-1].Mono
	for offset, from := time.Duration(0), 0; offset+lap < length; offset, from = offset+lap, head {
		for _, s := range samples[from:] {
			s.Mono += offset
			s.Time = end.Add(s.Mono - length)
			w.Add(s)
		}
	}
	lab.Check(b, w.Close())
	return dir
}

// chart does what the screen does at its start, and returns how long that took.
func chart(b *testing.B, dir string, key timeline.Key, end time.Time) time.Duration {
	began := time.Now()
	r, err := replay.OpenStore(dir)
	lab.Check(b, err)
	columns := r.Summary(b.Context(), end, replay.Boot{}).Timeline.Read(key, timeline.Decode, end, day/120, 120)
	took := time.Since(began)
	if slices.ContainsFunc(columns, func(r timeline.Range) bool { return r.Max == 0 }) {
		b.Fatalf("the chart has holes: %v", columns)
	}
	return took
}

// BenchmarkDays sizes one day and ten of a busy server, and reads the last day's chart from each.
func BenchmarkDays(b *testing.B) {
	samples, end := busySamples(b), time.Now()
	found := samples[slices.IndexFunc(samples, func(s sample.Sample) bool { return s.Found != nil })]
	key := timeline.Key{Server: found.Host + "/" + found.Server}
	var megabytes, seconds [2]float64
	for i, length := range []time.Duration{day, 10 * day} {
		dir := fill(b, samples, length, end)
		if i == 0 {
			b.ReportMetric(chart(b, dir, key, end).Seconds(), "s/chart-uncached")
		}
		replay.Digest(b.Context(), dir)
		seconds[i] = min(chart(b, dir, key, end), chart(b, dir, key, end), chart(b, dir, key, end)).Seconds()
		paths, _ := filepath.Glob(dir + "/*")
		for _, path := range paths {
			info, err := os.Stat(path)
			lab.Check(b, err)
			megabytes[i] += float64(info.Size()) / 1e6
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes[0], "MB/day")
	b.ReportMetric(seconds[0], "s/chart")
	b.ReportMetric(megabytes[1]/megabytes[0], "size-10-days/1")
	b.ReportMetric(seconds[1]/seconds[0], "chart-10-days/1")
}
