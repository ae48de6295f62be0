package monitor_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func (r *serverRig) kill(ago time.Duration, past, worker bool) {
	at := time.Unix(1e9, 0).Add(r.now - ago)
	r.send(sample.Sample{Death: &sample.Death{
		At: at, Past: past, Container: "big", Limit: &sample.Limit{Bytes: 300 << 20, Of: "container"},
		Accounts: []sample.Account{{By: sample.KernelLog, At: at, PID: 7, Worker: worker}},
	}})
}

func (r *serverRig) list(health sample.Health) {
	r.send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Several: true, Models: []sample.Model{{Name: "runner", Health: health}}}})
}

func (r *serverRig) down() {
	r.send(sample.Sample{Status: &sample.Status{Health: sample.Down, Problem: "its process has ended"}})
}

func TestKilledRunnerIsNotAlsoACrash(t *testing.T) {
	for name, c := range map[string]struct {
		interval, ago time.Duration
		past          bool
		crashes       int
	}{
		"seen at once":             {interval: time.Second, ago: time.Second},
		"seen a long round later":  {interval: 30 * time.Second, ago: 25 * time.Second},
		"killed before we began":   {interval: time.Second, ago: 3 * time.Minute, past: true},
		"an earlier runner's kill": {interval: time.Second, ago: 25 * time.Second, crashes: 1},
		"a kill of yesterday":      {interval: time.Second, ago: 24 * time.Hour, past: true, crashes: 1},
	} {
		r := &serverRig{}
		r.send(sample.Sample{Start: &sample.Start{Interval: c.interval}})
		r.send(sample.Sample{Found: &sample.Found{Name: "s"}})
		if !c.past {
			r.list(sample.Ready)
			r.now += time.Hour
		}
		r.kill(c.ago, c.past, true)
		r.list(sample.Down)
		for range 4 {
			r.tick()
		}
		if r.count(monitor.OOMKill) != 1 || r.count(monitor.Crash) != c.crashes {
			t.Errorf("%s: %d kills and %d crashes", name, r.count(monitor.OOMKill), r.count(monitor.Crash))
		}
	}
}

func TestModelIsUnloadedForItsRunnersDeath(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(*serverRig)
		want          string
	}{
		"the kill is told first":         {before: func(r *serverRig) { r.kill(0, false, true) }, want: "its runner died"},
		"the kill is told late":          {after: func(r *serverRig) { r.kill(3*time.Second, false, true) }, want: "its runner died"},
		"it is listed for a minute more": {before: func(r *serverRig) { r.kill(0, false, true); r.now += time.Minute }, want: "its runner died"},
		"an earlier runner's":            {before: func(r *serverRig) { r.kill(time.Minute, false, true) }, want: "stopped on request"},
	} {
		r := &serverRig{}
		r.send(sample.Sample{Start: &sample.Start{Interval: time.Second}})
		r.send(sample.Sample{Found: &sample.Found{Name: "s", Engine: "ollama"}})
		list := func(models ...sample.Model) {
			r.send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Several: true, Models: models}})
			r.tick()
		}
		list(sample.Model{Name: "m", Health: sample.Ready})
		if c.before != nil {
			c.before(r)
		}
		for i := range 10 {
			if i == 3 && c.after != nil {
				c.after(r)
			}
			list()
		}
		i := slices.IndexFunc(r.events, func(e monitor.Event) bool { return e.Kind == monitor.ModelUnloaded })
		if i < 0 || !strings.Contains(r.events[i].Message, c.want) {
			t.Errorf("%s: got %+v", name, r.events)
		}
	}
}

func TestServerIsUpOnlyOnceItHasLoaded(t *testing.T) {
	r := newServerRig()
	r.down()
	r.status(sample.Loading)
	r.tick()
	r.down()
	r.status(sample.Loading)
	if r.tick(); r.count(monitor.WentUp) != 0 {
		t.Fatal("a server that has only been loading was said to be up")
	}
	r.status(sample.Ready)
	r.status(sample.Sleeping)
	if r.tick(); r.count(monitor.WentUp) != 1 {
		t.Errorf("%d events as it came up", r.count(monitor.WentUp))
	}
}

func TestDownRowNamesTheKill(t *testing.T) {
	for name, c := range map[string]struct {
		play   func(*serverRig)
		killed bool
	}{
		"the kill is told first":   {func(r *serverRig) { r.kill(0, false, false); r.down() }, true},
		"the end is seen first":    {func(r *serverRig) { r.down(); r.kill(0, false, false) }, true},
		"only its runner was hit":  {func(r *serverRig) { r.kill(0, false, true); r.down() }, false},
		"it lived on for a minute": {func(r *serverRig) { r.kill(0, false, false); r.now += time.Minute; r.tick(); r.down() }, false},
	} {
		r := newServerRig()
		r.tick()
		c.play(r)
		r.now += time.Hour
		if got := *r.tick().Problem; strings.Contains(got, "killed at the container's 300 MiB limit") != c.killed {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestEndedServerHoldsNoMemory(t *testing.T) {
	for _, hangs := range []bool{false, true} {
		r := newServerRig()
		r.send(sample.Sample{Usage: &sample.Usage{Memory: 1 << 30}})
		if r.tick(); hangs {
			r.send(sample.Sample{Usage: &sample.Usage{Memory: 1 << 30}})
		}
		r.down()
		if got := r.tick().MemoryBytes; (got != nil) != hangs {
			t.Errorf("its process lives: %v; its memory is %v", hangs, got)
		}
	}
}

func TestRestGivesNoSpeedToAServerThatShowsNone(t *testing.T) {
	r := newServerRig()
	r.read(sample.Activity{})
	if got := r.read(sample.Activity{Quiet: true}); got.DecodeTokS != nil {
		t.Errorf("%v tok/s", *got.DecodeTokS)
	}
}

func TestSweepEndsWithTheLlmtopThatRanIt(t *testing.T) {
	r := newServerRig()
	r.send(sample.Sample{Mark: &sample.Mark{Running: true}})
	if !r.tick().Sweeping {
		t.Fatal("the sweep is not shown")
	}
	r.send(sample.Sample{Start: &sample.Start{Interval: time.Second}})
	r.send(sample.Sample{Found: &sample.Found{Name: "s"}})
	r.status(sample.Ready)
	if r.tick().Sweeping {
		t.Error("it is still shown")
	}
}
