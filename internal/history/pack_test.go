package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"llmtop/internal/sample"
)

// finished is a store's file of 50 minutes, in a zone east of UTC.
func finished(t *testing.T) (f File, began time.Time) {
	dir := t.TempDir()
	began = time.Date(2026, 12, 25, 3, 0, 0, 0, time.FixedZone("", 19800))
	w := OpenStore(dir, DefaultLimits, nil)
	for round := range 1500 {
		add := func(s sample.Sample) {
			s.Host, s.Mono = "box", time.Duration(round)*2*time.Second+time.Duration(round*round*7919%1e6)
			s.Time = began.Add(s.Mono)
			w.Add(s)
		}
		if round == 0 {
			add(sample.Sample{Start: &sample.Start{Interval: time.Second}})
			add(sample.Sample{Server: "8080", Found: &sample.Found{Name: `a "time":"1" #`}})
		}
		add(sample.Sample{Server: "8080", Log: &sample.Log{Facts: []sample.LogFact{{Task: int64(round), Ms: float64(round) / 64}, {Tokens: -1}}}})
		add(sample.Sample{Tick: &sample.Tick{}})
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	files, _ := List(dir)
	return files[0], began
}

func samplesIn(t *testing.T, path string, from time.Time) (samples []sample.Sample, damaged int64) {
	data, _ := os.ReadFile(path)
	r := Reader{From: from}
	err := r.Read(bytes.NewReader(data), func(s sample.Sample) bool {
		samples = append(samples, s)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return samples, r.Damaged
}

func TestAPackedFileReadsAsItDidAndKeepsItsAge(t *testing.T) {
	f, began := finished(t)
	f.Written = began
	late := began.Add(20 * time.Minute)
	whole, _ := samplesIn(t, f.Path, time.Time{})
	rest, _ := samplesIn(t, f.Path, late)
	for range 2 {
		if err := Pack(f); err != nil {
			t.Fatal(err)
		}
		if got, _ := samplesIn(t, f.Path, time.Time{}); !reflect.DeepEqual(got, whole) {
			t.Errorf("%d samples, and %d before", len(got), len(whole))
		}
		if got, _ := samplesIn(t, f.Path, late); !reflect.DeepEqual(got, rest) {
			t.Errorf("from a moment on, %d samples, and %d before", len(got), len(rest))
		}
	}
	if info, _ := os.Stat(f.Path); info.Size() > f.Size/3 || !info.ModTime().Equal(began) || info.Mode().Perm() != 0o600 {
		t.Errorf("%d bytes of %d, written %v, mode %v", info.Size(), f.Size, info.ModTime(), info.Mode())
	}
}

func TestFormatTwoStillOpens(t *testing.T) {
	f, _ := finished(t)
	want, _ := samplesIn(t, f.Path, time.Time{})
	got, damaged := samplesIn(t, "testdata/v2.jsonl.gz", time.Time{})
	if len(got) < 3000 || damaged > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("%d samples of %d, and %d damaged", len(got), len(want), damaged)
	}
}

func TestCopyThatAKilledPackingLeftIsRemoved(t *testing.T) {
	f, began := finished(t)
	dir := filepath.Dir(f.Path)
	leftover := filepath.Join(dir, "."+filepath.Base(f.Path)+".123.tmp")
	yesterday := time.Now().Add(-24 * time.Hour)
	err := errors.Join(os.WriteFile(leftover, []byte("half"), 0o600), os.Chtimes(leftover, yesterday, yesterday))
	w := OpenStore(dir, DefaultLimits, nil)
	w.Add(sample.Sample{Host: "box", Time: began, Tick: &sample.Tick{}})
	err = errors.Join(err, w.Close())
	_, statErr := os.Stat(leftover)
	if samples, _ := samplesIn(t, f.Path, time.Time{}); err != nil || statErr == nil || len(samples) < 3000 {
		t.Errorf("%v; the copy gives %v, and the file has %d samples", err, statErr, len(samples))
	}
}

func TestDamageIsNotPackedAwayAndCostsAPackedFileOneBlock(t *testing.T) {
	spoil := func(path string) []byte {
		data, _ := os.ReadFile(path)
		data[len(data)/2]++
		_ = os.WriteFile(path, data, 0o600)
		return data
	}
	f, _ := finished(t)
	spoilt := spoil(f.Path)
	_ = Pack(f)
	if after, _ := os.ReadFile(f.Path); !bytes.Equal(after, spoilt) {
		t.Error("a damaged file was rewritten")
	}
	f, _ = finished(t)
	_ = Pack(f)
	spoil(f.Path)
	if samples, damaged := samplesIn(t, f.Path, time.Time{}); len(samples) < 2000 || damaged == 0 {
		t.Errorf("%d of 3000 samples are left, with %d bytes damaged", len(samples), damaged)
	}
}

func TestAnyJSONComesBackFromColumns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text bytes.Buffer
		for range rapid.IntRange(1, 5).Draw(t, "lines") {
			_ = json.NewEncoder(&text).Encode(map[string]any{
				"time": time.Unix(rapid.Int64Range(-1e10, 1e11).Draw(t, "second"), rapid.Int64Range(0, 1e9).Draw(t, "ns")).UTC(),
				"mono": rapid.Int64().Draw(t, "mono"), "text": rapid.String().Draw(t, "text"),
				"list": []map[string]float64{{"a": rapid.Float64Range(-1e30, 1e30).Draw(t, "a")}, {"a": 0.05}},
			})
		}
		if got, err := fromColumns(toColumns(text.Bytes())); err != nil || !bytes.Equal(got, text.Bytes()) {
			t.Fatalf("%v:\n got %s\nwant %s", err, got, text.Bytes())
		}
	})
}

func FuzzColumns(f *testing.F) {
	f.Add(toColumns([]byte(`{"time":"2026-12-25T03:00:00.5Z","mono":12,"a":[{"b":1.05},{"b":2}]}` + "\n")))
	f.Add([]byte("{\"time\":\"\x01\x02"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, columns := range [][]byte{data, toColumns(data)} {
			if text, _ := fromColumns(columns); len(text) > 4*maxBlock {
				t.Errorf("%d bytes", len(text))
			}
		}
	})
}
