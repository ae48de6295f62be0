//go:build linux

package remote

import (
	"fmt"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// BenchmarkLink counts the bytes that cross the cable, both ways, for real servers with four busy slots each.
func BenchmarkLink(b *testing.B) {
	if !lab.Isolated(b) {
		return
	}
	m := startMachine(b, "")
	m.install(b)
	w := m.near.Watch(b, "ssh://far")
	servers := 0
	for _, want := range []int{1, 4} {
		for ; servers < want; servers++ {
			server := lab.StartLlama(b, lab.Options{Model: lab.Small, Args: []string{"--metrics", "-np", "4", "-c", "16384"}})
			for range 4 {
				server.Generate(b, lab.Request{Tokens: 4000})
			}
		}
		allBusy := func(s monitor.Snapshot) bool {
			for _, e := range s.Servers {
				if e.State != monitor.Busy {
					return false
				}
			}
			return len(s.Servers) == want
		}
		w.Until(b, "all to be busy", allBusy)
		began, before := time.Now(), m.cable.bytes.Load()
		time.Sleep(20 * time.Second)
		b.ReportMetric(float64(m.cable.bytes.Load()-before)/time.Since(began).Seconds(), fmt.Sprintf("B/s-%d-servers", want))
		if s := w.Fresh(b); !allBusy(s) {
			b.Fatalf("the load ended: %+v", s)
		}
	}
	b.ReportMetric(0, "ns/op")
}
