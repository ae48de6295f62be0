package usage

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func at(second int) time.Time { return noon.Add(time.Duration(second) * time.Second) }

func num(n int) *int64 { return new(int64(n)) }

// snapshot has one idle model on the host "box".
func snapshot(second int) *monitor.Snapshot {
	return &monitor.Snapshot{
		Time: at(second), Hosts: []monitor.Host{{Name: "box"}},
		Servers: []monitor.Server{{ID: "box/8080", Host: "box", Model: new("m"), State: monitor.Idle}},
	}
}

// done is a request of 100 prompt tokens, 40 of them cached, and 10 of reply.
func done(caller string, from, to int) monitor.Request {
	r := monitor.Request{
		ID: fmt.Sprint("box/8080#", at(from).UnixMilli()), ServerID: "box/8080", Model: new("m"), State: requests.Done,
		Started: at(from), TotalMs: new(float64(to-from) * 1000), TTFTMs: new(250.0),
		PromptTokens: num(100), CachedTokens: num(40), GenTokens: num(10), Notes: []sample.Note{}, Estimated: []monitor.Figure{},
	}
	if caller != "" {
		r.Caller = &monitor.Caller{Name: caller}
	}
	return r
}

// watch makes a ledger of a snapshot each second, which change may alter, and stores and reads it.
func watch(t rapid.TB, from, to int, change func(second int, s *monitor.Snapshot)) *Ledger {
	var k Keeper
	for second := from; second <= to; second++ {
		s := snapshot(second)
		change(second, s)
		k.Add(s, time.Second)
	}
	return stored(t, k.Take())
}

func stored(t rapid.TB, l *Ledger) *Ledger {
	data, err := l.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var read Ledger
	if err := read.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	return &read
}

// ending has each request end in the snapshot of its last second.
func ending(list ...monitor.Request) func(int, *monitor.Snapshot) {
	return func(_ int, s *monitor.Snapshot) {
		for _, r := range list {
			if r.Started.Add(time.Duration(*r.TotalMs) * time.Millisecond).Equal(s.Time) {
				s.Requests = append(s.Requests, r)
			}
		}
	}
}

func sum(by By, from, to int, ledgers ...*Ledger) []Line {
	s := Sum{By: by, Zone: time.UTC}
	for _, l := range ledgers {
		s.Add(l, Filter{Since: at(from), Until: at(to)})
	}
	return s.Lines(at(from), at(to), new(0.30))
}

// want compares the named JSON keys of each line.
func want(t *testing.T, lines []Line, keys string, values ...string) {
	t.Helper()
	var got []string
	for _, line := range lines {
		text, _ := json.Marshal(line)
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(text, &fields)
		var picked []string
		for key := range strings.FieldsSeq(keys) {
			picked = append(picked, strings.ReplaceAll(string(fields[key]), `"`, ""))
		}
		got = append(got, strings.Join(picked, " "))
	}
	if !slices.Equal(got, values) {
		t.Errorf("%s:\n got %q\nwant %q", keys, got, values)
	}
}

// fill gives every field a value, so that one added to Request later fails the test until a row holds it.
func fill(t *rapid.T, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if rapid.Bool().Draw(t, "known") {
			v.Set(reflect.New(v.Type().Elem()))
			fill(t, v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				fill(t, value)
			}
		}
	case reflect.Slice:
		n := rapid.IntRange(0, 2).Draw(t, "length")
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(t, v.Index(i))
		}
	case reflect.String:
		v.SetString(rapid.SampledFrom([]string{"a", `模 "b"`}).Draw(t, "text"))
	case reflect.Float64:
		v.SetFloat(float64(rapid.IntRange(0, 1e8).Draw(t, "tenths")) / 10)
	case reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "flag"))
	default:
		v.SetInt(rapid.Int64Range(0, 1e7).Draw(t, "count"))
	}
}

func TestARequestComesBackAsTheSnapshotShowedIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := make([]monitor.Request, rapid.IntRange(1, 4).Draw(t, "requests"))
		for i := range list {
			r := &list[i]
			fill(t, reflect.ValueOf(r).Elem())
			r.ServerID, r.State, r.Started = "box/8080", requests.Cancelled, at(rapid.IntRange(-100, 0).Draw(t, "start"))
			r.ID = "box/8080#" + rapid.SampledFrom([]string{"7", "x", fmt.Sprint(noon.UnixMilli() + 3)}).Draw(t, "id")
		}
		l := watch(t, 0, 0, func(_ int, s *monitor.Snapshot) { s.Requests = list })
		end := func(r monitor.Request) int64 { return r.Started.UnixMilli() + int64(maybe.Value(r.TotalMs)) }
		slices.SortStableFunc(list, func(a, b monitor.Request) int { return cmp.Compare(end(a), end(b)) })
		got, _ := json.Marshal(l.Requests(Filter{}, 0))
		sent, _ := json.Marshal(list)
		if string(got) != string(sent) {
			t.Fatalf("\n got %s\nwant %s", got, sent)
		}
	})
}

func TestSumsByEachGrouping(t *testing.T) {
	refused := monitor.Request{ID: "box/8080#1", ServerID: "box/8080", Model: new("m"), State: requests.Failed, Started: at(50), TotalMs: new(0.0)}
	refused.PromptTokens = num(40_011) // which the server never computed
	missed := done("aider", 3595, 3605)
	missed.RecomputedSeconds = new(4.5)
	l := watch(t, 0, 4500, ending(done("aider", 10, 20), done("editor", 15, 30), refused, missed))
	const keys = "group requests failed prompt_tokens cached_tokens gen_tokens busy_seconds recomputed_seconds recorded_share estimated"
	want(t, sum(ByModel, 0, 9000, l), keys, "m 4 1 300 120 30 30 4.5 0.5 []")
	want(t, sum(ByServer, 25, 4500, l), keys, "box/8080 3 1 200 80 20 15 4.5 1 []")
	want(t, sum(ByCaller, 0, 4500, l), keys, "aider 2 0 200 80 20 20 4.5 1 []", "editor 1 0 100 40 10 15 0 1 []", "null 1 1 0 0 0 0 null 1 []")
	want(t, sum(ByHour, 0, 9000, l), keys, "2026-12-25T12:00:00Z 3 1 200 80 20 25 0 1 []", "2026-12-25T13:00:00Z 1 0 100 40 10 5 4.5 0.25 []")
	want(t, sum(ByDay, -4500, 4500, l), "group requests recorded_share energy_wh cost", "2026-12-25 4 0.5 null null")
}

func TestTheLastRequestsAreThoseThatEndedLast(t *testing.T) {
	l := watch(t, 30, 30, func(_ int, s *monitor.Snapshot) {
		s.Requests = []monitor.Request{done("long", 1, 29), done("short", 2, 3), done("middle", 4, 20)}
	})
	if last := l.Requests(Filter{}, 1); len(last) != 1 || last[0].Caller.Name != "long" {
		t.Errorf("%+v", last)
	}
}

func TestAGapIsNotRecordedAndTakesNoEnergy(t *testing.T) {
	var k Keeper
	for _, second := range []int{0, 1, 2, 98, 99, 100} {
		s := snapshot(second)
		s.Hosts[0].GPUs = []monitor.GPU{{PowerWatts: new(900.0)}}
		s.Servers[0].GPUs, s.Servers[0].State = []int{0}, monitor.Busy
		k.Add(s, time.Second)
	}
	want(t, sum(ByModel, 0, 100, k.Take()), "recorded_share energy_wh", "0.04 1")
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	l := watch(t, 1, 200, func(second int, s *monitor.Snapshot) {
		s.Requests = []monitor.Request{done("", second-1, second)}
		s.Requests[0].TTFTMs = new(float64(201 - second))
	})
	want(t, sum(ByModel, 0, 200, l), "ttft_ms", "{p50:100,p90:180,p99:198}")
	if last := l.Requests(Filter{}, 3); len(last) != 3 || *last[0].TTFTMs != 3 || *last[2].TTFTMs != 1 {
		t.Errorf("the last three are %+v", last)
	}
}

func TestEnergyGoesToThoseWhoWereServed(t *testing.T) {
	// An hour at 36 W idle, an hour at 360 W for aider alone, and another shared with the editor, while a third waits.
	l := watch(t, 0, 3*3600, func(second int, s *monitor.Snapshot) {
		s.Hosts[0].GPUs = []monitor.GPU{{Index: 0, PowerWatts: new(36.0)}, {Index: 1, PowerWatts: new(999.0)}}
		s.Servers[0].GPUs = []int{0}
		for i, caller := range []string{"aider", "editor"} {
			if second > (i+1)*3600 {
				s.Hosts[0].GPUs[0].PowerWatts, s.Servers[0].State = new(360.0), monitor.Busy
				s.Requests = append(s.Requests,
					monitor.Request{ServerID: "box/8080", State: requests.Decode, Caller: &monitor.Caller{Name: caller}},
					monitor.Request{ServerID: "box/8080", State: requests.Queued, Caller: &monitor.Caller{Name: "third"}})
			}
		}
	})
	const keys = "group energy_wh idle_energy_wh cost estimated"
	want(t, sum(ByModel, 0, 3*3600, l), keys, "m 720 36 0.216 []")
	want(t, sum(ByCaller, 0, 3*3600, l), keys, "aider 540 null 0.162 [energy_wh,cost]", "editor 180 null 0.054 [energy_wh,cost]")
	want(t, sum(ByHour, 0, 3*3600, l), "energy_wh", "0", "360", "360")
	want(t, sum(ByModel, 3*3600-30, 3*3600, l), "energy_wh", "3")
}

func TestAServerWithOnlyCountersIsSummedFromThem(t *testing.T) {
	// As on vLLM: each second a request ends, whose first token took 0.3 s. Every other one has a row with no tokens.
	l := watch(t, 0, 100, func(second int, s *monitor.Snapshot) {
		e, n := &s.Servers[0], float64(second)
		e.State, e.GeneratedTokens, e.PromptTokens, e.CachedTokens = monitor.Busy, num(50*second), num(7*second), num(3*second)
		histogram := &sample.Histogram{Bounds: []float64{0.1, 1}, Counts: []float64{0, n, 0}, Sum: 0.3 * n}
		e.Timings = &sample.Timings{FirstToken: histogram, Total: histogram}
		if second%2 == 1 {
			s.Requests = []monitor.Request{{ServerID: e.ID, Model: e.Model, State: requests.Done, Started: at(second - 1), TotalMs: new(1000.0), Caller: &monitor.Caller{Name: "aider"}}}
		}
	})
	const keys = "group requests failed prompt_tokens cached_tokens gen_tokens ttft_ms busy_seconds"
	want(t, sum(ByModel, 0, 100, l), keys, "m 100 null 1000 300 5000 {p50:300,p90:300,p99:300} 100")
	want(t, sum(ByCaller, 0, 100, l), "group requests gen_tokens", "null 50 5000", "aider 50 null")
}

func TestTokensInBothARowAndACounterCountOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The counter moves from the request's start, and up to a round after its row.
		end, lag := rapid.IntRange(3, 9).Draw(t, "end"), rapid.IntRange(0, 1).Draw(t, "lag")
		unseen := rapid.IntRange(0, 5).Draw(t, "tokens of requests that no reading saw")
		l := watch(t, 0, 20, func(second int, s *monitor.Snapshot) {
			s.Servers[0].GeneratedTokens = num(min(second, 2))
			if second >= end+lag {
				s.Servers[0].GeneratedTokens = num(10 + unseen)
			}
			if second > 0 && second <= end {
				s.Requests = []monitor.Request{done("", 0, end)}
			}
			if second > 0 && second < end {
				s.Requests[0].State = requests.Decode
			}
		})
		line := sum(ByModel, 0, 20, l)[0]
		if *line.GenTokens != int64(10+unseen) || slices.Contains(line.Estimated, FigureRequests) != (unseen > 0) {
			t.Fatalf("%d tokens, estimated %v", *line.GenTokens, line.Estimated)
		}
	})
}

func TestWhatIsUnknownIsNull(t *testing.T) {
	const keys = "requests gen_tokens busy_seconds estimated"
	hidden := watch(t, 0, 9, func(_ int, s *monitor.Snapshot) { s.Servers[0].State = monitor.Up })
	want(t, sum(ByModel, 0, 9, hidden), keys, "null null null []")
	for uncounted, line := range map[int]string{1: "20 190 20 [gen_tokens]", 3: "20 null 20 []"} {
		l := watch(t, 1, 20, func(second int, s *monitor.Snapshot) {
			s.Requests = []monitor.Request{done("", second-1, second)}
			if second <= uncounted {
				s.Requests[0].GenTokens = nil
			}
		})
		want(t, sum(ByModel, 0, 20, l), keys, line)
	}
}

func TestAMachineInTwoHistoriesCountsOnce(t *testing.T) {
	each := func(second int, s *monitor.Snapshot) {
		s.Hosts[0].GPUs, s.Servers[0].GPUs = []monitor.GPU{{PowerWatts: new(3600.0)}}, []int{0}
		s.Requests = []monitor.Request{done("", second-1, second)}
	}
	// Its own history has seconds 1030 to 1130 by a clock that is 1000 s ahead, and the watcher's 0 to 100.
	own := stored(t, watch(t, 1030, 1130, each).Moved("box", "far", -1000*time.Second))
	watchers := watch(t, 0, 100, each).Moved("box", "far", 0)
	var told Coverage
	told.Add(own)
	s := Sum{By: ByServer}
	s.Add(own, Filter{})
	s.Add(watchers, Filter{Except: &told})
	want(t, s.Lines(at(0), at(130), nil), "group requests energy_wh recorded_share", "far/8080 131 130 1")
	if first := own.Requests(Filter{}, 0)[0]; !first.Started.Equal(at(29)) || !strings.HasPrefix(first.ID, "far/8080#") {
		t.Errorf("the first request is %+v", first)
	}
	if other := watchers.Moved("elsewhere", "far", 0); other.Count(Filter{}) > 0 || len(other.Spans) > 0 {
		t.Error("another host's requests were sent")
	}
}

func TestHoursAndDaysAreTheZones(t *testing.T) {
	for _, c := range []struct{ zone, from, by, want string }{
		{"Asia/Kolkata", "2026-12-25T18:00:00Z", "hour", "2026-12-25T23:00:00+05:30 2026-12-26T00:00:00+05:30 2026-12-26T01:00:00+05:30"},
		{"Asia/Kolkata", "2026-12-25T18:00:00Z", "day", "2026-12-25 2026-12-26"},
		{"Europe/Berlin", "2026-10-25T00:00:00Z", "hour", "2026-10-25T02:00:00+02:00 2026-10-25T02:00:00+01:00"},
		{"America/Santiago", "2026-09-06T03:00:00Z", "day", "2026-09-05 2026-09-06"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		from, _ := time.Parse(time.RFC3339, c.from)
		first := int(from.Sub(noon).Seconds())
		s := Sum{By: By(c.by), Zone: zone}
		s.Add(watch(t, first, first+7200, ending()), Filter{})
		want(t, s.Lines(time.Time{}, at(first+7200), nil), "group", strings.Fields(c.want)...)
	}
}

func TestUnionIsTheSameInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var union times
		covered := map[int64]bool{}
		for range rapid.IntRange(0, 12).Draw(t, "stretches") {
			from := rapid.Int64Range(0, 50).Draw(t, "from")
			to := from + rapid.Int64Range(0, 9).Draw(t, "length")
			union.add(stretch{from, to})
			for ms := from; ms < to; ms++ {
				covered[ms] = true
			}
		}
		if got := union.within(stretch{0, 99}); got != int64(len(covered)) {
			t.Fatalf("%d ms, want %d", got, len(covered))
		}
	})
}

func FuzzLedger(f *testing.F) {
	named := done("\x1b[2Jaider", 0, 1)
	named.Notes = []sample.Note{{Code: "x", Message: "\x1b[2J"}}
	var k Keeper
	s := snapshot(1)
	s.Requests = []monitor.Request{named}
	k.Add(s, time.Second)
	seed, _ := k.Take().MarshalBinary()
	f.Add(seed)
	f.Add([]byte(`{"spans":[{"s":"a","at":9e18,"ms":-1,"j":1e308,"first":[{"n":-5}]},{"s":"a","at":1,"j":1e308,"n":1}]}` + "\n\x00\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var l Ledger
		if l.UnmarshalBinary(data) != nil {
			return
		}
		for _, by := range Groupings {
			for _, line := range sum(by, math.MinInt32/2, 9000, &l, l.Moved("box", "far", time.Hour)) {
				if _, err := json.Marshal(line); err != nil || strings.Contains(maybe.Value(line.Group), "\x1b") {
					t.Errorf("%+v: %v", line, err)
				}
			}
		}
		if text := fmt.Sprint(l.Requests(Filter{}, 5)); strings.Contains(text, "\x1b") {
			t.Errorf("%q", text)
		}
	})
}

// TestMain seeds the property tests; -rapid.seed tries others.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}
