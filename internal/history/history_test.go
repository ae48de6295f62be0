package history

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

// TestMain seeds the property tests; -rapid.seed tries others.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

var epoch = time.Date(2026, 12, 25, 3, 0, 0, 0, time.UTC)

const interval = 1250 * time.Millisecond

// run is a collector's output for some rounds. Its model changes every 20th,
// and the count of generated tokens is the round's number.
func run(start time.Time, rounds int) []sample.Sample {
	var all []sample.Sample
	for i := range rounds {
		add := func(server string, s sample.Sample) {
			s.Host, s.Server, s.Mono = "box", server, time.Duration(i)*interval
			s.Time = start.Add(s.Mono)
			all = append(all, s)
		}
		if i == 0 {
			add("", sample.Sample{Start: &sample.Start{Interval: interval, BootID: "one"}})
			add("8080", sample.Sample{Found: &sample.Found{Name: "llama-server :8080"}})
		}
		if i%20 == 0 {
			add("8080", sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: modelOf(i)}}}})
		}
		add("8080", sample.Sample{Activity: &sample.Activity{Generated: new(float64(i))}})
		add("", sample.Sample{Tick: &sample.Tick{}})
	}
	return all
}

func modelOf(round int) string { return "model-" + string(rune('a'+round/20%26)) }

// memory is a sink that can be full.
type memory struct {
	blocks [][]byte
	full   bool
}

func (m *memory) prepare(time.Time) (bool, error) { return len(m.blocks) == 0, nil }
func (m *memory) close() error                    { return nil }
func (m *memory) append(b block, _ bool) error {
	if m.full {
		return errors.New("no space left")
	}
	m.blocks = append(m.blocks, bytes.Clone(b))
	return nil
}

func write(w *Writer, samples []sample.Sample) {
	for _, s := range samples {
		w.Add(s)
	}
	w.Flush()
}

func pack(samples []sample.Sample) [][]byte {
	m := &memory{}
	write(&Writer{sink: m}, samples)
	return m.blocks
}

func read(r *Reader, parts ...[]byte) (got []sample.Sample, err error) {
	err = r.Read(bytes.NewReader(slices.Concat(parts...)), func(s sample.Sample) bool {
		got = append(got, s)
		return true
	})
	return got, err
}

// rounds lists the rounds in samples, and checks that each came with the right model.
func rounds(t interface{ Errorf(string, ...any) }, samples []sample.Sample) (list []int) {
	model := ""
	for _, s := range samples {
		if s.Status != nil {
			model = s.Status.Models[0].Name
		}
		if s.Activity != nil {
			round := int(*s.Activity.Generated)
			if list = append(list, round); model != modelOf(round) {
				t.Errorf("round %d has model %q, want %q", round, model, modelOf(round))
			}
		}
	}
	return list
}

func upTo(n int) (list []int) {
	for i := range n {
		list = append(list, i)
	}
	return list
}

func TestReadsWhatWasWritten(t *testing.T) {
	want := run(epoch, 200)
	blocks := pack(want)
	if got, err := read(&Reader{}, blocks...); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %d samples (%v), unlike the %d written", len(got), err, len(want))
	}
	if len(blocks) < 20 || len(blocks) > 30 {
		t.Errorf("250 s made %d blocks, want one for about each 10 s", len(blocks))
	}
	span, _ := Measure(bytes.NewReader(slices.Concat(blocks...)))
	if !span.First.Equal(epoch) || !span.Last.Equal(epoch.Add(199*interval)) {
		t.Errorf("span is %v", span)
	}
}

func TestRecordingIsPlainGzip(t *testing.T) {
	zip, err := gzip.NewReader(bytes.NewReader(slices.Concat(pack(run(epoch, 50))...)))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(zip)
	if n := strings.Count(string(text), `"tick"`); err != nil || n != 50 {
		t.Errorf("gunzip gave %d ticks and %v", n, err)
	}
}

func TestFormatOneStillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.jsonl.gz")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := read(&Reader{}, data); err != nil || !reflect.DeepEqual(got, run(epoch, 30)) {
		t.Errorf("got %d samples and %v", len(got), err)
	}
}

func TestDamageLosesOnlyItsBlock(t *testing.T) {
	whole := pack(run(epoch, 120))
	rapid.Check(t, func(t *rapid.T) {
		blocks := slices.Clone(whole)
		i := rapid.IntRange(0, len(blocks)-1).Draw(t, "block")
		hurt := bytes.Clone(blocks[i])
		at := rapid.IntRange(0, len(hurt)-1).Draw(t, "at")
		switch rapid.SampledFrom([]string{"flip", "cut", "zero", "insert"}).Draw(t, "how") {
		case "flip":
			hurt[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		case "cut":
			hurt = hurt[:min(at, len(hurt)-4)]
		case "zero":
			clear(hurt[min(at, len(hurt)-4):])
		case "insert":
			hurt = slices.Insert(hurt, min(max(at, atSize), len(hurt)-4), magic...)
		}
		blocks[i] = hurt
		span := block(whole[i]).span()
		want := slices.DeleteFunc(upTo(120), func(round int) bool {
			at := epoch.Add(time.Duration(round) * interval)
			return !at.Before(span.First) && !at.After(span.Last)
		})
		r := &Reader{}
		got, err := read(r, blocks...)
		if list := rounds(t, got); err != nil || !slices.Equal(list, want) || r.Damaged != int64(len(hurt)) {
			t.Errorf("rounds %v (%v), want %v; %d bytes damaged, want %d", list, err, want, r.Damaged, len(hurt))
		}
	})
}

func TestFullDiskLosesOnlyItsTime(t *testing.T) {
	m := &memory{}
	w := &Writer{sink: m}
	all := run(epoch, 90)
	at := func(round int) int {
		return slices.IndexFunc(all, func(s sample.Sample) bool { return s.Mono == time.Duration(round)*interval })
	}
	write(w, all[:at(15)])
	m.full = true
	write(w, all[at(15):at(50)])
	if w.err == nil {
		t.Error("the failure went unnoticed")
	}
	m.full = false
	write(w, all[at(50):])
	got, _ := read(&Reader{}, m.blocks...)
	if list, want := rounds(t, got), slices.Delete(upTo(90), 15, 50); !slices.Equal(list, want) || w.Close() != nil {
		t.Errorf("rounds %v, want %v", list, want)
	}
}

func TestReadingFromAMomentHasWhatStood(t *testing.T) {
	blocks := pack(run(epoch, 400))
	for _, round := range []int{0, 21, 150, 399} {
		got, _ := read(&Reader{From: epoch.Add(time.Duration(round) * interval)}, blocks...)
		list := rounds(t, got)
		if got[0].Start == nil || list[0] > round || list[0] < round-60 || !slices.Equal(list, upTo(400)[list[0]:]) {
			t.Errorf("from round %d: %v", round, list)
		}
	}
}

func TestNextRunForgetsWhatItDoesNotWatch(t *testing.T) {
	other := run(epoch.Add(time.Hour), 2)
	for i := range other {
		other[i].Host = "other"
	}
	got, _ := read(&Reader{}, slices.Concat(pack(run(epoch, 2)), pack(other))...)
	i := slices.IndexFunc(got, func(s sample.Sample) bool { return s.Gone != nil })
	if i < 0 || got[i].Host != "box" || got[i].Server != "" || !reflect.DeepEqual(got[i+1:], other) {
		t.Errorf("the first run's host was not dropped before the second began: %+v", got)
	}
}

func TestForeignAndNewerFiles(t *testing.T) {
	newer := pack(run(epoch, 2))[0]
	newer[atVersion] = packedVersion + 1
	binary.LittleEndian.PutUint32(newer[atChecksum:], crc32.ChecksumIEEE(newer[atSize:]))
	for want, files := range map[error][][]byte{
		ErrNotRecording: {nil, []byte("hello\n"), bytes.Repeat(magic, 5000)},
		ErrNewer:        {newer},
	} {
		for _, data := range files {
			if got, err := read(&Reader{}, data); !errors.Is(err, want) || got != nil {
				t.Errorf("%d bytes gave %v, want %v", len(data), err, want)
			}
		}
	}
}

func TestUnknownKindsPassAndTextIsCleaned(t *testing.T) {
	var p packer
	p.begin()
	name, _ := json.Marshal("a\x1b]0;title\a\x1b[2Jb\nc")
	_, _ = io.WriteString(&p, `{"host":"box","later":{"x":1}}`+"\n"+`not json`+"\n"+`{"status":{"models":[{"name":`+string(name)+`}]}}`+"\n")
	got, err := read(&Reader{}, p.end(plainVersion, Span{}, false))
	if err != nil || len(got) != 2 || got[1].Status.Models[0].Name != "ab c" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCreateKeepsAnExistingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bug")
	w, err := Create(path)
	if err != nil {
		t.Fatal(err)
	}
	write(w, run(epoch, 3))
	_ = w.Close()
	before, _ := os.Stat(path)
	_, err = Create(path)
	if after, _ := os.Stat(path); err == nil || after.Size() != before.Size() || after.Mode().Perm() != 0o600 {
		t.Errorf("second Create: %v, size %d then %d, mode %v", err, before.Size(), after.Size(), after.Mode())
	}
}

// Lines are packed with a true checksum, or the fuzzer would never get past it.
func FuzzRead(f *testing.F) {
	f.Add(slices.Concat(pack(run(epoch, 12))...), []byte(`{"start":{}}`+"\n\n"+`{"found":{"name":"\u001b[2J"}}`+"\n"+`{"gone":{}}`))
	f.Fuzz(func(t *testing.T, raw, lines []byte) {
		var p packer
		p.begin()
		_, _ = p.Write(lines)
		got, _ := read(&Reader{}, raw, p.end(plainVersion, Span{}, true), slices.Concat(pack(run(epoch, 1))...))
		if len(got) == 0 || got[len(got)-1].Tick == nil {
			t.Fatal("the good block at the end was lost")
		}
		stream.MapText(&got, func(text string) string {
			if strings.ContainsAny(text, "\x1b\n\a") {
				t.Errorf("text %q", text)
			}
			return text
		})
	})
}

func TestSmallFileCannotFillMemory(t *testing.T) {
	var servers, hosts strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&servers, `{"server":"%d","found":{}}`+"\n", i)
		fmt.Fprintf(&hosts, `{"host":"%d","tick":{}}`+"\n", i)
	}
	for want, lines := range map[int]string{
		0:      `{"status":{"models":[` + strings.Repeat("{},", 100_000) + "{}]}}\n",
		2000:   hosts.String(),
		10_000: servers.String(),
	} {
		for _, alone := range []bool{false, true} {
			var p packer
			p.begin()
			_, _ = io.WriteString(&p, lines+"\n")
			if got, _ := read(&Reader{}, p.end(plainVersion, Span{}, alone)); len(got) > want || !alone && len(got) != want {
				t.Errorf("%.30s... gave %d samples, want %d", lines, len(got), want)
			}
		}
	}
}

func TestTwoCannotRecordToOneFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bug")
	first, err := Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if _, err := Create(path); !errors.Is(err, ErrTaken) {
		t.Errorf("before the first block, a second Create gave %v", err)
	}
}
