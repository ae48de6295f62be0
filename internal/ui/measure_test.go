package ui

import (
	"context"
	"fmt"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func TestMeasuringShowsItsTimeAndCanBeCancelled(t *testing.T) {
	s := newScreen(80, 24, Options{Measure: func(ctx context.Context, _ string, _ []int) (string, error) {
		<-ctx.Done()
		return "", fmt.Errorf("RAM: %w", ctx.Err())
	}}).play(full, 0, 60)
	_, end := s.Update(keyPress("m"))
	s.play(full, 60, 64).shows(t, `Measuring GPU0 on box… 5 s +esc cancel`)
	s.keys("esc").run(end)
	s.shows(t, `cancelled`).hides(t, `not measured`)
}

func TestWithNoModelLoadedTheGPUsAreMeasured(t *testing.T) {
	host := machine()
	host.GPUs = []monitor.GPU{{Index: 0, Measurable: true, ForModels: true}, {Index: 1, Measurable: true}, {Index: 2, Measurable: true, ForModels: true}}
	for want, servers := range map[string][]monitor.Server{
		`box \[0 2\]`: nil, `box \[0 2]`: {{ID: "a", Host: "box"}}, `box \[\]`: {{ID: "a", Host: "box", Model: new("in RAM")}},
	} {
		s := newScreen(80, 24, Options{Measure: func(_ context.Context, host string, gpus []int) (string, error) {
			return fmt.Sprint(host, " ", gpus), nil
		}})
		s.give(&monitor.Snapshot{Time: noon, Hosts: []monitor.Host{host}, Servers: servers})
		s.keys("m").shows(t, want)
	}
}

func TestOnlyTheScreenSaysToPressM(t *testing.T) {
	snapshot := bare(0)
	snapshot.Servers[0].Notes = []sample.Note{{Code: "no_bandwidth", Message: "Run llmtop bandwidth to measure its ceiling."}}
	s := newScreen(100, 30, Options{Measure: func(context.Context, string, []int) (string, error) { return "", nil }})
	s.give(snapshot)
	s.shows(t, `Press m`)
}
