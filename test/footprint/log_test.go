//go:build linux

package footprint

import (
	"testing"
	"time"

	"llmtop/test/lab"
)

// BenchmarkBusyLog sends a real Ollama 50 requests a second, each of which logs some kilobytes.
func BenchmarkBusyLog(b *testing.B) {
	// The runner logs a line for each prompt in its cache, so their number sets the size of the log.
	const perSecond, prompts = 50, 64
	server := lab.StartOllama(b, lab.Options{Release: lab.Ollama40, Env: []string{"OLLAMA_KEEP_ALIVE=1h"}})
	server.Create(b, "lab", lab.Tiny, "num_ctx 512")
	server.Generate(b, lab.Request{Tokens: 1}).Wait(b)
	w := newUser(b).Watch(b, server.URL)
	w.Next(b)

	var streams []*lab.Stream
	send := func(period time.Duration) {
		ticks := time.NewTicker(time.Second / perSecond)
		defer ticks.Stop()
		for range int(period.Seconds() * perSecond) {
			<-ticks.C
			streams = append(streams, server.Generate(b, lab.Request{Tokens: 2, Prompt: lab.Prompt(4, uint64(len(streams)%prompts))}))
		}
		for _, stream := range streams {
			stream.Wait(b)
		}
	}
	send(warmUp)
	began, cpuBefore, earlyMiB := time.Now(), cpu(b, w.PID), peakMiB(b, w.PID)
	logged, sent := len(server.Log()), len(streams)
	send(*span)
	seconds, requests := time.Since(began).Seconds(), float64(len(streams)-sent)
	b.ReportMetric(100*(cpu(b, w.PID)-cpuBefore).Seconds()/seconds, "llmtop-%core")
	b.ReportMetric(peakMiB(b, w.PID)/earlyMiB, "memory-growth")
	b.ReportMetric(requests/seconds, "requests/s")
	b.ReportMetric(float64(len(server.Log())-logged)/requests, "log-B/request")

	w.Fresh(b)
	w.Next(b)
	rows := 0
	for _, snapshot := range w.Seen {
		for _, r := range snapshot.Requests {
			if r.State.Ended() {
				rows++
			}
		}
	}
	b.ReportMetric(float64(rows)/float64(len(streams)), "rows/request")
	b.ReportMetric(0, "ns/op")
}
