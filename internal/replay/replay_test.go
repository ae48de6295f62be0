package replay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

var epoch = time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }

var entry = timeline.Key{Server: "box/8080", Model: "m"}

// watched is one run of llmtop, with a round each second from..to. The server
// makes 10 tokens a second but 500 in the second of the spike, and is down in that of the outage.
type watched struct {
	from, to      int
	booted        int
	spike, outage int
}

func (w watched) record(dir string) {
	store := history.OpenStore(dir, history.DefaultLimits, nil)
	defer store.Close()
	tokens := 0.0
	for second := w.from; second <= w.to; second++ {
		add := func(server string, s sample.Sample) {
			s.Host, s.Server, s.Time, s.Mono = "box", server, at(second), time.Duration(second-w.from)*time.Second
			store.Add(s)
		}
		if second == w.from {
			add("", sample.Sample{Start: &sample.Start{Interval: time.Second, Booted: at(w.booted), BootID: at(w.booted).String()}})
			add("8080", sample.Sample{Found: &sample.Found{Name: "server", Instance: "1"}})
		}
		if tokens += 10; second == w.spike {
			tokens += 490
		}
		if second == w.from || w.outage > 0 && second == w.outage+1 {
			add("8080", sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: "m", Health: sample.Ready, Metered: true}}}})
		}
		if w.outage > 0 && second == w.outage {
			add("8080", sample.Sample{Status: &sample.Status{Health: sample.Down, Problem: "refused"}})
		} else {
			add("8080", sample.Sample{Activity: &sample.Activity{Generated: new(tokens), Running: new(int64(1))}})
		}
		add("", sample.Sample{Tick: &sample.Tick{}})
	}
}

func open(t *testing.T, runs ...watched) (*Recording, string) {
	dir := t.TempDir()
	for _, w := range runs {
		w.record(dir)
	}
	r, err := OpenStore(dir)
	if err != nil {
		t.Fatal(err)
	}
	return r, dir
}

func told(events []monitor.Event) (list []string) {
	for _, e := range events {
		list = append(list, e.Time.Sub(epoch).String()+" "+string(e.Kind))
	}
	return list
}

func TestChartsKeepASpikeWithOrWithoutTheCache(t *testing.T) {
	r, dir := open(t, watched{from: 0, to: 7300, spike: 1000, outage: 3700})
	check := func(when string) {
		s := r.Summary(t.Context(), at(7300), Boot{})
		hours := s.Timeline.Read(entry, timeline.Decode, at(7200), time.Hour, 2)
		if want := []timeline.Range{{Min: 10, Max: 500, Known: true}, {Min: 10, Max: 10, Known: true}}; !slices.Equal(hours, want) {
			t.Errorf("%s: hours are %v, want %v", when, hours, want)
		}
		if got := told(s.Events); !slices.Equal(got, []string{"1h1m40s down", "1h1m41s up"}) {
			t.Errorf("%s: events are %v", when, got)
		}
	}
	check("at first")
	if damage := r.Damage(t.Context(), time.Time{}); damage != "" {
		t.Error(damage)
	}
	caches, _ := filepath.Glob(dir + "/*.cache")
	if len(caches) != 2 {
		t.Fatalf("caches: %v", caches)
	}
	good, _ := os.ReadFile(caches[0])
	_ = os.WriteFile(caches[0], good[:len(good)-3], 0o600)
	check("with a damaged cache")
	if again, _ := os.ReadFile(caches[0]); !slices.Equal(again, good) {
		t.Error("the cache was not rebuilt")
	}
	_ = os.WriteFile(r.files[0].Path, make([]byte, r.files[0].Size), 0o600)
	check("from the cache alone")
	if got, want := r.Damage(t.Context(), time.Time{}), fmt.Sprint(r.files[0].Size, " bytes of ", r.files[0].Path); !strings.HasPrefix(got, want) {
		t.Errorf("the damage is told as %q, want %q", got, want)
	}
}

func TestNoRoundIsLostBetweenFiles(t *testing.T) {
	r, _ := open(t, watched{from: 0, to: 3800})
	s := r.Summary(t.Context(), at(3800), Boot{})
	if i := slices.IndexFunc(s.Timeline.Read(entry, timeline.Decode, at(3800), time.Second, 400), func(r timeline.Range) bool { return r.Max != 10 }); i >= 0 || len(r.files) != 2 {
		t.Errorf("second %d is wrong, in %d files", 3400+i, len(r.files))
	}
}

func TestDetailIsSharpLongAgo(t *testing.T) {
	r, _ := open(t, watched{from: 0, to: 7300, spike: 3650})
	seconds := r.Detail(t.Context(), at(3600), at(3700)).Read(entry, timeline.Decode, at(3700), time.Second, 100)
	spikes := len(seconds) - len(slices.DeleteFunc(slices.Clone(seconds), func(r timeline.Range) bool { return r.Max == 500 }))
	if spikes != 1 || slices.ContainsFunc(seconds, func(r timeline.Range) bool { return !r.Known }) {
		t.Errorf("got %v", seconds)
	}
}

func TestEventsTellOfRebootsAndGaps(t *testing.T) {
	r, dir := open(t,
		watched{from: 0, to: 100, booted: -50, outage: 20},
		watched{from: 101, to: 200, booted: -50, outage: 150},
		watched{from: 500, to: 600, booted: 450})
	current := Boot{"box", "another", at(700)}
	for since, want := range map[int][]string{
		-60: {"-1m0s gap", "20s down", "21s up", "2m30s down", "2m31s up", "3m20s gap", "7m30s reboot", "10m0s gap", "11m40s reboot"},
		300: {"5m0s gap", "7m30s reboot", "10m0s gap", "11m40s reboot"},
		800: {"13m20s gap"},
	} {
		events, recorded, err := Events(t.Context(), dir, at(since), at(900), current)
		if got := told(events); !slices.Equal(got, want) || !recorded || err != nil {
			t.Errorf("since %d: %v, %v, want %v", since, got, err, want)
		}
		if last := events[len(events)-1]; since == 800 && !strings.Contains(last.Message, "1m40s, until now") {
			t.Errorf("the gap reads %q", last.Message)
		}
	}
	screen := r.Summary(t.Context(), at(900), current).Events
	if want := []string{"20s down", "21s up", "2m30s down", "2m31s up", "3m20s gap", "7m30s reboot", "10m0s gap", "11m40s reboot"}; !slices.Equal(told(screen), want) {
		t.Errorf("the screen gets %v, want %v", told(screen), want)
	} else if !strings.HasSuffix(screen[6].Message, at(900).Local().Format(time.TimeOnly)) {
		t.Errorf("there, the last gap reads %q", screen[6].Message)
	}
	if events, recorded, err := Events(t.Context(), dir+"/none", epoch, at(900), current); events != nil || recorded || err != nil {
		t.Errorf("no history gave %v, %v, %v", events, recorded, err)
	}
}

func TestClockThatWasAheadHidesNothing(t *testing.T) {
	const year = 365 * 24 * 3600
	r, _ := open(t, watched{from: 0, to: 60}, watched{from: year, to: year + 60}, watched{from: 100, to: 160})
	minute := r.Summary(t.Context(), at(160), Boot{}).Timeline.Read(entry, timeline.Decode, at(50), 10*time.Second, 1)
	n := 0
	r.Each(t.Context(), time.Time{}, func(*monitor.Snapshot, time.Duration) bool { n++; return true })
	if minute[0].Max != 10 || n != 3*61 {
		t.Errorf("the first minute reads %v; %d snapshots", minute, n)
	}
}

func TestJoinTellsAKillOnce(t *testing.T) {
	kill := func(second int, server *string) monitor.Event {
		return monitor.Event{Time: at(second), Kind: monitor.OOMKill, Host: "box", ServerID: server}
	}
	a, b := new("box/a"), new("box/b")
	got := Join([]monitor.Event{kill(10, a), kill(50, a)}, []monitor.Event{kill(11, a), kill(10, b), kill(49, nil), kill(30, a), kill(31, a)})
	if want := []monitor.Event{kill(10, a), kill(10, b), kill(30, a), kill(31, a), kill(50, a)}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", told(got))
	}
	counted := kill(900, a)
	counted.PostMortem = &monitor.PostMortem{Earliest: new(at(20))}
	first, drifted, other := kill(10, a), kill(40, nil), kill(10, a)
	first.PostMortem, drifted.PostMortem, other.PostMortem = &monitor.PostMortem{PID: new(7)}, &monitor.PostMortem{PID: new(7)}, &monitor.PostMortem{PID: new(8)}
	if got := Join([]monitor.Event{first}, []monitor.Event{other, drifted}); !reflect.DeepEqual(got, []monitor.Event{first, other}) {
		t.Errorf("by pid: %v", told(got))
	}
	for _, c := range []struct {
		more []monitor.Event
		want int
	}{{[]monitor.Event{counted}, 2}, {[]monitor.Event{counted, counted}, 3}, {[]monitor.Event{kill(10, a), kill(11, a)}, 3}} {
		if got := Join([]monitor.Event{kill(10, a), kill(50, a)}, c.more); len(got) != c.want {
			t.Errorf("adding %v gave %v", told(c.more), told(got))
		}
	}
}

func TestLinkAndServerGoingDownAreTwoEvents(t *testing.T) {
	link := monitor.Event{Time: epoch, Kind: monitor.WentDown, Host: "far"}
	server := link
	server.ServerID = new("far/8080")
	if got := Join([]monitor.Event{link}, []monitor.Event{server, link}); len(got) != 2 || got[1].ServerID == nil {
		t.Errorf("got %+v", got)
	}
}

func TestPackedPastTakesTheLinksNameAndClock(t *testing.T) {
	r, _ := open(t, watched{from: 0, to: 100, spike: 50, outage: 80})
	s := r.Summary(t.Context(), at(100), Boot{}).Pack("box", "far", time.Hour).Unpack()
	got := s.Timeline.Read(timeline.Key{Server: "far/8080"}, timeline.Decode, at(3660), 20*time.Second, 1)
	if got[0].Max != 500 || s.Events[0].Host != "far" || *s.Events[0].ServerID != "far/8080" {
		t.Errorf("got %v and %+v", got, s.Events)
	}
}

func TestPlayerSeeksBothWaysWhilePaused(t *testing.T) {
	r, _ := open(t, watched{from: 0, to: 4000, outage: 500})
	p := NewPlayer(r)
	p.SetPaused(true)
	pasts, shown := make(chan Summary, 1), make(chan monitor.Snapshot, 10_000)
	go p.Run(t.Context(), func(s Summary) { pasts <- s }, func(s monitor.Snapshot) { shown <- s })
	if _, s := <-pasts, <-shown; !s.Time.Equal(epoch) {
		t.Fatalf("it began at %v", s.Time)
	}
	for _, c := range []struct{ to, want, events int }{{3900, 3900, 2}, {300, 300, 0}, {9000, 4000, 2}, {3990, 3990, 2}} {
		p.Seek(at(c.to))
		before, s := <-pasts, <-shown
		chart := before.Timeline.Read(entry, timeline.Decode, at(200), 2*time.Minute, 1)
		if !s.Time.Equal(at(c.want)) || *s.Servers[0].DecodeTokS != 10 || len(before.Events) != c.events || chart[0].Max != 10 {
			t.Errorf("seek to %d showed %v after %v and %v", c.to, s.Time, told(before.Events), chart)
		}
	}
	p.SetSpeed(1000)
	p.SetPaused(false)
	for second := 3991; second <= 4000; second++ {
		if s := <-shown; !s.Time.Equal(at(second)) {
			t.Fatalf("played %v for second %d", s.Time, second)
		}
	}
}

func TestCacheFromElsewhereIsCleaned(t *testing.T) {
	r, _ := open(t, watched{from: 0, to: 5}, watched{from: 10, to: 15})
	_ = writeCache(r.files[0].Cache(), digest{Build: build(), Size: r.files[0].Size, Events: []monitor.Event{{Message: "a\x1b[2Jb"}}, ledger: &usage.Ledger{}})
	if events := r.Summary(t.Context(), at(20), Boot{}).Events; len(events) == 0 || events[0].Message != "ab" {
		t.Errorf("got %+v", events)
	}
}

func TestCacheOfAnotherBuildIsMadeAgain(t *testing.T) {
	r, _ := open(t, watched{from: 0, to: 5, outage: 2}, watched{from: 6, to: 15})
	_ = writeCache(r.files[0].Cache(), digest{Build: "older", Size: r.files[0].Size, ledger: &usage.Ledger{}})
	if got := told(r.Summary(t.Context(), at(15), Boot{}).Events); !slices.Equal(got, []string{"2s down", "3s up"}) {
		t.Errorf("got %v", got)
	}
}

func TestCachesAreMadeButNeverHoldUpTheEnd(t *testing.T) {
	r, dir := open(t, watched{from: 0, to: 5}, watched{from: 10, to: 15})
	digesting.Lock() // as a reader does whose disk hangs
	rotated, stop := KeepCaches(dir)
	rotated()
	rotated()
	stop()
	digesting.Unlock()

	rotated, stop = KeepCaches(dir)
	defer stop()
	rotated()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		if _, err := readCache(r.files[0].Cache(), withLedger); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal("no cache was made")
		}
	}
}

func TestRestartLoopIsBoundedAndKeepsAnOldDeath(t *testing.T) {
	events := []monitor.Event{{Time: epoch, PostMortem: &monitor.PostMortem{}}}
	for second := 1; second <= 5000; second++ {
		events = append(events, monitor.Event{Time: at(second)})
	}
	if got := latest(events); len(got) != 1001 || got[0].PostMortem == nil || !got[1].Time.Equal(at(4001)) {
		t.Errorf("%d events, from %v", len(got), told(got[:2]))
	}
}

func TestFileAndPipePlayAlike(t *testing.T) {
	store, dir := open(t, watched{from: 0, to: 30})
	data, _ := os.ReadFile(store.files[0].Path)
	if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	go func() { _ = os.WriteFile(dir+"/pipe", data, 0o600) }()
	for _, path := range []string{store.files[0].Path, dir + "/pipe"} {
		if r, err := OpenFile(path); err != nil || !r.Span().Last.Equal(at(30)) {
			t.Errorf("%s: %v", path, err)
		}
	}
	for _, path := range []string{dir + "/lock", os.DevNull} {
		if _, err := OpenFile(path); !errors.Is(err, history.ErrNotRecording) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestMoments(t *testing.T) {
	local := func(day, hour, minute int) time.Time { return time.Date(2026, 12, day, hour, minute, 0, 0, time.Local) }
	first, last := local(20, 12, 0), local(25, 9, 0)
	for s, within := range map[string]bool{"08:00": true, "2026-12-25": true, "07:00": false, "09:30": false} {
		if got, err := Moment(s, local(25, 8, 0).Add(20*time.Second), last); (err == nil) != within {
			t.Errorf("in a recording from 8 to 9, %q gave %v, %v", s, got, err)
		}
	}
	for s, want := range map[string]time.Time{
		"90m": local(20, 13, 30), "-10m": local(25, 8, 50), "3:00": local(25, 3, 0), "23:15:00": local(24, 23, 15),
		"2026-12-22 03:00": local(22, 3, 0), "2026-12-22T03:00:00.5Z": time.Date(2026, 12, 22, 3, 0, 0, 5e8, time.UTC),
		"soon": {}, "2027-01-01": {}, "900h": {}, "25:00": {},
	} {
		if got, err := Moment(s, first, last); (err != nil) != want.IsZero() || err == nil && !got.Equal(want) {
			t.Errorf("%q gave %v, %v", s, got, err)
		}
	}
}
