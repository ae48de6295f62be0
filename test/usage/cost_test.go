package usage_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
	"llmtop/test/lab"
)

const (
	day         = 24 * time.Hour
	dayRequests = 10_000
	pace        = day / dayRequests
	// pacedCount requests take as long as a packed block lasts, so a day is a hundred of the same.
	pacedCount = 100
)

func recordingPath(r lab.Release, load string) string {
	return filepath.Join("testdata", string(r)+"-"+load+".gz")
}

// TestRecordPace makes the recordings in testdata, at llmtop's default interval: a
// server that has 10,000 requests a day, and beside it one that has none. It takes 15 minutes.
func TestRecordPace(t *testing.T) {
	if os.Getenv("LLMTOP_RECORD") == "" {
		t.Skip("set LLMTOP_RECORD=1 to record anew")
	}
	lab.Each(t, func(r lab.Release) bool { return slices.Contains(releases, r) }, func(t *testing.T, r lab.Release) {
		t.Parallel()
		_, endIdle := recordTo(t, r, recordingPath(r, "idle"))
		server, endBusy := recordTo(t, r, recordingPath(r, "busy"))
		began := time.Now()
		for turn := range pacedCount {
			server.Generate(t, lab.Request{Prompt: lab.Prompt(20+turn%5*13+turn%7, uint64(turn/5)), Tokens: 15 + turn*7%23}).Wait(t)
			time.Sleep(time.Until(began.Add(time.Duration(turn+1) * pace)))
		}
		endIdle()
		endBusy()
	})
}

func recordTo(t *testing.T, r lab.Release, path string) (server *lab.Server, end func()) {
	u, server := lab.NewUser(t), start(t, r)
	server.Generate(t, lab.Request{Tokens: 1}).Wait(t)
	watch := u.Watch(t, "--record", "pace.gz", server.URL)
	watch.Next(t)
	watch.Next(t)
	return server, func() {
		watch.Stop(t, syscall.SIGTERM)
		data, err := os.ReadFile(filepath.Join(u.Home, "pace.gz"))
		lab.Check(t, err)
		lab.Check(t, os.WriteFile(path, data, 0o600))
		lab.Check(t, history.Pack(history.File{Path: path, Size: int64(len(data))}))
	}
}

func samplesOf(t testing.TB, path string) (samples []sample.Sample) {
	data, err := os.ReadFile(path)
	lab.Check(t, err)
	lab.Check(t, new(history.Reader).Read(bytes.NewReader(data), func(s sample.Sample) bool {
		samples = append(samples, s)
		return true
	}))
	return samples
}

// store records samples as a finished file of a history, and returns the bytes that it takes with its cache.
func store(t *testing.T, samples []sample.Sample) (dir string, size int64) {
	dir = t.TempDir()
	for _, run := range [][]sample.Sample{samples, samples[:1]} {
		w := history.OpenStore(dir, history.DefaultLimits, nil)
		for _, s := range run {
			w.Add(s)
		}
		lab.Check(t, w.Close())
	}
	replay.Digest(t.Context(), dir)
	files, err := history.List(dir)
	lab.Check(t, err)
	cache, err := os.Stat(files[0].Cache())
	lab.Check(t, err)
	return dir, files[0].Size + cache.Size()
}

func TestADayOfRequestsAddsUnderTwoMegabytes(t *testing.T) {
	t.Parallel()
	for _, r := range releases {
		_, idle := store(t, samplesOf(t, recordingPath(r, "idle")))
		dir, busy := store(t, samplesOf(t, recordingPath(r, "busy")))
		const perDay = dayRequests / pacedCount / 1e6
		added := float64(busy-idle) * perDay
		t.Logf("%s: a day takes %.2f MB at rest, and its requests add %.2f MB", r, float64(idle)*perDay, added)
		if added <= 0 || added >= 2 {
			t.Errorf("%s: a day's requests add %.2f MB", r, added)
		}
		recording, err := replay.OpenStore(dir)
		lab.Check(t, err)
		kept := 0
		for l := range recording.Ledgers(t.Context(), time.Time{}) {
			kept += l.Count(usage.Filter{})
		}
		if kept != pacedCount {
			t.Errorf("%s: %d of %d requests are in the history", r, kept, pacedCount)
		}
	}
}
