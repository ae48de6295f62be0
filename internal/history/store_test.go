package history

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"llmtop/internal/sample"
)

func stored(t *testing.T, dir string) (samples []sample.Sample, files []File) {
	t.Helper()
	files, err := List(dir)
	if err != nil {
		t.Fatal(err)
	}
	r := &Reader{}
	for _, f := range files {
		data, _ := os.ReadFile(f.Path)
		got, _ := read(r, data)
		samples = append(samples, got...)
	}
	return samples, files
}

func record(dir string, limits Limits, samples []sample.Sample) {
	w := OpenStore(dir, limits, nil)
	write(w, samples)
	_ = w.Close()
}

func TestEachFileStandsAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "history")
	want := run(epoch, 7000)
	record(dir, DefaultLimits, want)
	all, files := stored(t, dir)
	if len(files) != 3 || len(all) != len(want) {
		t.Fatalf("2.4 hours made %d files with %d samples, want 3 with %d", len(files), len(all), len(want))
	}
	for _, f := range files {
		data, _ := os.ReadFile(f.Path)
		got, _ := read(&Reader{}, data)
		info, _ := os.Stat(f.Path)
		if rounds(t, got); got[0].Start == nil || got[1].Found == nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s (%v) opens with %+v", f.Path, info.Mode(), got[:2])
		}
	}
}

func TestSizeIsBounded(t *testing.T) {
	dir := t.TempDir()
	record(dir, Limits{Age: time.Hour, Bytes: 50_000}, run(epoch, 5000))
	all, files := stored(t, dir)
	total := int64(0)
	for _, f := range files {
		total += f.Size
	}
	if list := rounds(t, all); total > 51_000 || total < 30_000 || !slices.Equal(list, upTo(5000)[list[0]:]) {
		t.Errorf("%d bytes hold rounds %d to %d", total, list[0], list[len(list)-1])
	}
}

func TestAgeIsBoundedButAWrongClockWipesNothing(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		ages []time.Duration
		ran  time.Duration
		left int
	}{
		"old files go":                    {[]time.Duration{20 * day, 15 * day, 13 * day, time.Hour}, 0, 2},
		"clock a year ahead at start":     {[]time.Duration{367 * day, 366 * day, 365 * day}, 0, 3},
		"a year did pass":                 {[]time.Duration{367 * day, 366 * day, 365 * day}, time.Hour, 0},
		"a file from when it was behind":  {[]time.Duration{day, 9000 * day, time.Hour}, time.Hour, 3},
		"old files behind a forward one":  {[]time.Duration{-9000 * day, 20 * day, time.Hour}, 0, 1},
		"a file from when it was forward": {[]time.Duration{day, -9000 * day}, 0, 2},
	} {
		dir := t.TempDir()
		for range c.ages {
			record(dir, DefaultLimits, run(epoch, 2))
		}
		files, _ := List(dir)
		for i, f := range files {
			_ = os.WriteFile(f.Cache(), nil, 0o600)
			_ = os.Chtimes(f.Path, time.Time{}, time.Now().Add(-c.ages[i]))
		}
		w := OpenStore(dir, DefaultLimits, nil)
		w.sink.(*store).began = time.Now().Add(-c.ran)
		write(w, run(epoch, 2))
		_ = w.Close()
		files, _ = List(dir)
		if caches, _ := filepath.Glob(dir + "/*.cache"); len(files) != c.left+1 || len(caches) != c.left {
			t.Errorf("%s: %d files and %d caches are left, want %d", name, len(files)-1, len(caches), c.left)
		}
	}
}

func TestClockJumpsLoseNothing(t *testing.T) {
	dir := t.TempDir()
	all := run(epoch, 90)
	for i := range all {
		jump := []time.Duration{0, -50 * time.Hour, 9000 * time.Hour}[all[i].Mono/(30*interval)]
		all[i].Time = all[i].Time.Add(jump)
	}
	record(dir, DefaultLimits, all)
	if got, _ := stored(t, dir); !slices.Equal(rounds(t, got), upTo(90)) {
		t.Errorf("rounds %v", rounds(t, got))
	}
}

func TestSecondWriterWaitsThenTakesOver(t *testing.T) {
	dir := t.TempDir()
	first, second := OpenStore(dir, DefaultLimits, nil), OpenStore(dir, DefaultLimits, nil)
	for _, s := range run(epoch, 60) {
		if s.Mono < 30*interval {
			first.Add(s)
		} else if first != nil {
			if pid, ok := Holder(dir); !ok || pid != os.Getpid() || !errors.Is(second.err, ErrTaken) {
				t.Errorf("holder is %d, %v; the second says %v", pid, ok, second.err)
			}
			_ = first.Close()
			first = nil
		}
		second.Add(s)
	}
	_ = second.Close()
	if got, _ := stored(t, dir); !slices.Equal(rounds(t, got), upTo(60)) {
		t.Errorf("rounds %v", rounds(t, got))
	}
	if _, ok := Holder(dir); ok {
		t.Error("the lock outlived its holder")
	}
}

func TestRecordingGoesOnAfterTheFolderIsRemoved(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "history")
	w := OpenStore(dir, DefaultLimits, nil)
	all := run(epoch, 10)
	write(w, all[:13])
	_ = os.RemoveAll(dir)
	write(w, all[13:])
	defer w.Close()
	_, held := Holder(dir)
	if got, _ := stored(t, dir); !slices.Equal(rounds(t, got), upTo(10)[5:]) || !held {
		t.Errorf("rounds %v, lock held: %v", rounds(t, got), held)
	}
}

// hung is a disk that answers only once it is freed.
type hung struct {
	memory
	freed chan struct{}
}

func (h *hung) append(b block, durable bool) error {
	<-h.freed
	return h.memory.append(b, durable)
}

func TestHungDiskNeverHoldsUpTheCaller(t *testing.T) {
	disk := &hung{freed: make(chan struct{})}
	reports := make(chan error, 10)
	r := NewRecorder(&Writer{sink: disk}, func(err error) { reports <- err })
	for _, s := range run(epoch, 3*maxPending) {
		r.Add(s)
	}
	if err := <-reports; !errors.Is(err, errHung) {
		t.Errorf("it reported %v", err)
	}
	close(disk.freed)
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	got, _ := read(&Reader{}, disk.blocks...)
	if n := len(rounds(t, got)); n < maxPending/3 || n > 2*maxPending {
		t.Errorf("%d rounds were kept", n)
	}
}

func TestRecorderReportsAFailureOnce(t *testing.T) {
	reports := make(chan error, 100)
	r := NewRecorder(&Writer{sink: &memory{full: true}}, func(err error) { reports <- err })
	for _, s := range run(epoch, 100) {
		r.Add(s)
	}
	if err := <-reports; err == nil || r.Close() == nil || len(reports) != 0 {
		t.Errorf("reported %v and %d more", err, len(reports))
	}
}
