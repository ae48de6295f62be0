package live

import (
	"testing"
	"testing/synctest"
	"time"

	"llmtop/internal/sample"
)

func TestSettledWaitsForAHostThatIsLate(t *testing.T) {
	tick := sample.Sample{Tick: &sample.Tick{}}
	down := sample.Sample{Link: &sample.Link{Problem: "ssh: timed out"}}
	for name, c := range map[string]struct {
		// late has what the second host sends in each second, after the first has ticked.
		late      map[int]sample.Sample
		wantHosts int
		wantAfter time.Duration
	}{
		"it comes up":     {map[int]sample.Sample{2: tick, 3: tick}, 2, 4 * time.Second},
		"its link fails":  {map[int]sample.Sample{2: down}, 2, 2 * time.Second},
		"it stays silent": {nil, 1, settleWithin + time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				loop := New()
				loop.Await("quick")
				loop.Await("late")
				snapshots, began := loop.Subscribe(t.Context()), time.Now()
				done := make(chan struct{})
				go func() {
					defer close(done)
					for second := range 10 {
						loop.feed(sample.Sample{Host: "quick", Time: time.Now(), Tick: tick.Tick})
						if s, sends := c.late[second]; sends {
							s.Host, s.Time = "late", time.Now()
							loop.feed(s)
						}
						time.Sleep(time.Second)
					}
				}()
				first, ok := Settled(t.Context(), snapshots)
				if after := time.Since(began); !ok || len(first.Hosts) != c.wantHosts || after != c.wantAfter {
					t.Errorf("got %d hosts after %v, want %d after %v", len(first.Hosts), after, c.wantHosts, c.wantAfter)
				}
				<-done
			})
		})
	}
}
