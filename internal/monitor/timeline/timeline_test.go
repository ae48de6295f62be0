package timeline

import (
	"bytes"
	"encoding/binary"
	"flag"
	"hash/crc32"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"llmtop/internal/monitor"
)

const interval = 1250 * time.Millisecond

var (
	midnight = time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	key      = Key{"box/8080", "m"}
)

func add(t *Timeline, at time.Duration, rate float64) {
	t.Add(&monitor.Snapshot{Time: midnight.Add(at), Servers: []monitor.Server{
		{ID: key.Server, Model: &key.Model, DecodeTokS: &rate},
	}}, interval)
}

// day has a steady 10 tok/s, one round of 900 at 03:10, and nothing from 06:00 to 08:00.
func day() *Timeline {
	var t Timeline
	for at := time.Duration(0); at < 24*time.Hour; at += interval {
		switch {
		case at == 3*time.Hour+10*time.Minute:
			add(&t, at, 900)
		case at < 6*time.Hour || at > 8*time.Hour:
			add(&t, at, 10)
		}
	}
	return &t
}

func checkDay(t *testing.T, line *Timeline) {
	t.Helper()
	for hour, got := range line.Read(key, Decode, midnight.Add(24*time.Hour), time.Hour, 24) {
		want := Range{10, 10, true}
		switch hour {
		case 3:
			want.Max = 900
		case 6, 7:
			want = Range{}
		}
		if got != want {
			t.Errorf("hour %d is %v, want %v", hour, got, want)
		}
	}
}

func TestADayKeepsItsSpikeAndItsGap(t *testing.T) { checkDay(t, day()) }

func TestStoredDayStillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/day.v1")
	if err != nil {
		t.Fatal(err)
	}
	var line Timeline
	if err := line.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	checkDay(t, &line)
	for i := range data {
		damaged := slices.Clone(data)
		damaged[i] ^= 4
		if line.UnmarshalBinary(damaged) == nil || line.UnmarshalBinary(data[:i]) == nil {
			t.Fatalf("damage at byte %d went unseen", i)
		}
	}
}

func TestRoundsLongerThanASecondLeaveNoHoles(t *testing.T) {
	for i, r := range day().Read(key, Decode, midnight.Add(24*time.Hour-2*time.Second), time.Second, 400) {
		if !r.Known {
			t.Fatalf("second %d is a gap", i)
		}
	}
}

func TestClockSetBackKeepsTheChartAlive(t *testing.T) {
	var line Timeline
	add(&line, 365*24*time.Hour, 1)
	add(&line, 0, 7)
	if got := line.Read(key, Decode, midnight.Add(time.Second), time.Second, 1)[0]; got.Max != 7 {
		t.Errorf("got %v, want 7", got)
	}
}

func TestValuesKeepThreeDigits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Float64Range(0.001, 1e13).Draw(t, "value")
		if got := encode(v).value(); math.Abs(got-v) > v*0.0005 {
			t.Fatalf("%v came back as %v", v, got)
		}
	})
}

func TestMergedPartsEqualTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var whole, merged Timeline
		var parts []*Timeline
		var at time.Duration
		for range rapid.IntRange(1, 4).Draw(t, "parts") {
			at += time.Duration(rapid.IntRange(5, 100_000).Draw(t, "pause")) * time.Second
			part := new(Timeline)
			for _, v := range rapid.SliceOfN(rapid.Float64Range(0, 500), 1, 30).Draw(t, "rates") {
				at += interval
				add(part, at, v)
				add(&whole, at, v)
			}
			parts = append(parts, part, part)
		}
		for _, part := range rapid.Permutation(parts).Draw(t, "order") {
			data, _ := part.MarshalBinary()
			var read Timeline
			if err := read.UnmarshalBinary(data); err != nil {
				t.Fatal(err)
			}
			merged.Merge(&read)
		}
		got, _ := merged.MarshalBinary()
		if want, _ := whole.MarshalBinary(); !bytes.Equal(got, want) {
			t.Fatal("the merged parts differ from the whole")
		}
	})
}

func FuzzUnmarshal(f *testing.F) {
	data, err := os.ReadFile("testdata/day.v1")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data[:len(data)-crc32.Size])
	f.Fuzz(func(t *testing.T, body []byte) {
		var line, merged Timeline
		if line.UnmarshalBinary(binary.LittleEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))) != nil {
			return
		}
		merged.Merge(&line)
		for _, r := range merged.Read(key, Decode, midnight.Add(24*time.Hour), time.Hour, 24) {
			if r.Min > r.Max {
				t.Fatalf("read %v", r)
			}
		}
	})
}

func TestEntriesAreBounded(t *testing.T) {
	var line Timeline
	rate := 1.0
	for i := range 2 * maxEntries {
		line.Add(&monitor.Snapshot{Time: midnight.Add(time.Duration(i) * interval), Servers: []monitor.Server{
			{ID: string(rune('a' + i)), DecodeTokS: &rate},
		}}, interval)
	}
	if len(line.servers) != maxEntries || line.servers["a"] != nil {
		t.Errorf("%d entries kept, want the newest %d", len(line.servers), maxEntries)
	}
}

func TestMovedHostKeepsItsShape(t *testing.T) {
	moved := day().Moved("box", "far", time.Hour)
	got := moved.Read(Key{"far/8080", "m"}, Decode, midnight.Add(5*time.Hour), time.Hour, 2)
	if got[0].Max != 10 || got[1].Max != 900 || moved.Has(key, Decode) {
		t.Errorf("got %v, want the spike an hour later and under the new name only", got)
	}
}

// TestMain seeds the property tests; -rapid.seed tries others.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}
