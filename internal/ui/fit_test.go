package ui

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"unicode"

	"github.com/charmbracelet/colorprofile"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"pgregory.net/rapid"

	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func anyText() *rapid.Generator[string] {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"通义千问", "모델", "e\u0301", "👩‍💻", "❤️", "🇩🇪", "👍🏽", "\x1b[2J", "\x1b]0;x\a", "\n\t\r", "\u202e", "\xff\xfe", " ", strings.Repeat("long", 40),
	}))
	return rapid.Map(rapid.SliceOfN(pieces, 0, 5), func(s []string) string { return strings.Join(s, "") })
}

func TestEveryLineFitsAtAnySizeWithAnyText(t *testing.T) {
	keys := strings.Fields("up down left shift+left right enter esc end space + - e g i s / ? m x y b B r tab 界")
	rapid.Check(t, func(t *rapid.T) {
		name, text := anyText().Draw(t, "name"), anyText().Draw(t, "text")
		figure := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, math.NaN(), math.Inf(1)})).Draw(t, "figure")
		count := rapid.Int64().Draw(t, "count")
		s := newScreen(80, 24, Options{
			Measure: func(context.Context, string, []int) (string, error) { return text, nil },
			Sweeper: new(sweeper),
			OpenRun: func(string) (record.Run, error) {
				run := savedRun()
				run.Setups[0].Model, run.Limitations[0].Message = name, text
				return run, nil
			},
			Runs: func() ([]record.Run, []error) {
				run := savedRun()
				run.Setups[0].Model, run.Steps[0].Name, run.Steps[1].Summary.ThroughputTokS = name, text, &figure
				return []record.Run{run, {}}, []error{errors.New(text)}
			},
		})
		s.play(func(round int) *monitor.Snapshot {
			snapshot := full(round)
			server := &snapshot.Servers[0]
			snapshot.Hosts[0].GPUs[0].Name, snapshot.Servers[2].Problem = name, &text
			server.Name, server.Model, server.Version, server.Notes = text, &name, &text, []sample.Note{{Message: text}}
			server.DecodeTokS, server.CPUPercent, server.BandwidthGBs = &figure, &figure, &figure
			server.MemoryBytes, server.SlotsTotal, server.Slots[0].HeldTokens = &count, &count, &count
			for i := range snapshot.Events {
				e := &snapshot.Events[i]
				e.Message, e.PostMortem.LogTail, e.PostMortem.LimitBytes = text, []string{name}, &count
			}
			return snapshot
		}, 168, 172)
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 1, 8).Draw(t, "keys") {
			w, h := rapid.IntRange(1, 260).Draw(t, "width"), rapid.IntRange(1, 75).Draw(t, "height")
			if rapid.IntRange(0, 9).Draw(t, "small") < 9 {
				w, h = minWidth+w%200, minHeight+h%60
			}
			s.give(resized{w, h})
			s.keys(key)
			for y := range h {
				if l := s.row(y); ansi.StringWidth(l) != w || ansi.StringWidthWc(l) != w || strings.ContainsFunc(l, func(r rune) bool { return !unicode.IsGraphic(r) }) {
					t.Fatalf("on %d columns: %+q", w, l)
				}
			}
		}
	})
}

func FuzzTextStaysInItsCells(f *testing.F) {
	for _, seed := range []string{"plain", "通义e\u0301👩‍💻🇩🇪", "\x1b]0;x\a\xff\u202e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := newScreen(20, 1, Options{})
		s.canvas.reset(20, 1).write(1, 0, say(plain, text))
		if l := s.row(0); ansi.StringWidth(l) != 20 || strings.ContainsFunc(l, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("%+q is drawn as %+q", text, l)
		}
	})
}

// row is the text in a row of the canvas.
func (s *screen) row(y int) string {
	var text strings.Builder
	for _, c := range s.canvas.cells[y*s.width:][:s.width] {
		if c.r < 0 {
			text.WriteString(s.canvas.clusters[-c.r-1])
		} else if c.r > 0 {
			text.WriteRune(c.r)
		}
	}
	return text.String()
}

// A terminal that is sent only the changes must end up with each cell of the canvas, in its own pen.
func TestPaintingChangesGivesTheWholeFrame(t *testing.T) {
	names := []string{"qwen", "通义千问", "a通义b", "🦙-70b", "ü"}
	for _, l := range []look{{colorprofile.ANSI256, true, false}, {colorprofile.ANSI, true, false}, {colorprofile.ASCII, true, true}} {
		s, term := newScreen(100, 36, Options{Sweeper: new(sweeper), OpenRun: openSaved}).play(full, 0, 160), vt.NewEmulator(100, 36)
		s.setLook(l)
		_, _ = term.WriteString(ansi.ResetModeAutoWrap)
		var p painter
		for i, key := range strings.Fields("z z down z up left left esc B 界 down 界 esc b enter esc e z z z z z esc ? ? / 界 esc x z") {
			s.play(changed(full, func(_ int, s *monitor.Server) { s.Model = &names[i%len(names)] }), 160+i, 161+i).keys(key)
			_, _ = term.Write(p.paint(s.frame(), s.theme))
			want := vt.NewEmulator(100, 36)
			_, _ = want.WriteString(s.cellByCell())
			for at := range 100 * 36 {
				got, want := term.CellAt(at%100, at/100), want.CellAt(at%100, at/100)
				if got.Content == " " {
					got.Style.Fg, want.Style.Fg, got.Style.Attrs, want.Style.Attrs = nil, nil, got.Style.Attrs&uv.AttrReverse, want.Style.Attrs&uv.AttrReverse
				}
				if !got.Equal(want) {
					t.Fatalf("%+v, key %d: cell %d,%d is %+v, want %+v\n%s", l, i, at%100, at/100, got, want, term.String())
				}
			}
		}
	}
}

// cellByCell paints the canvas with no thrift.
func (s *screen) cellByCell() string {
	out := []byte(ansi.ResetModeAutoWrap)
	for i, c := range s.canvas.cells {
		if s.theme.ascii && (c.r == 0 || c.r > '~') {
			c.r = rune(asciiFor(c.r))
		}
		if c.r != 0 {
			out = fmt.Appendf(out, "\x1b[%d;%dH\x1b[m%s%c", i/s.width+1, i%s.width+1, s.theme.pens[c.paper][c.ink].start, c.r)
		}
	}
	return string(out)
}

func TestWideCharactersKeepColumnsAligned(t *testing.T) {
	term := newScreen(120, 40, Options{}).play(changed(full, func(_ int, s *monitor.Server) { s.Model = new("通义千问-e\u0301🦙") }), 0, 3).terminal()
	var columns []int
	for y := range 8 {
		for x := range 120 {
			if c := term.CellAt(x, y); c != nil && strings.ContainsAny(c.Content, "●○×") {
				columns = append(columns, x)
			}
		}
	}
	if len(columns) != 3 || columns[0] != columns[1] || columns[1] != columns[2] || !strings.Contains(term.String(), "通义千问") {
		t.Errorf("the states are in columns %v:\n%s", columns, term.String())
	}
}

func TestLayoutCoversTheScreenOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := rapid.IntRange(minWidth, 300).Draw(t, "width"), rapid.IntRange(minHeight, 100).Draw(t, "height")
		upTo := func(most int) int { return rapid.IntRange(0, most).Draw(t, "rows") }
		p := layout(w, h, needs{
			header: 1 + upTo(20), banner: upTo(2), servers: 1 + upTo(100), advice: upTo(4), notice: upTo(maxFooter),
			slots: upTo(18), facts: upTo(10), gauges: upTo(8), events: upTo(50), sweep: upTo(20),
		})
		used := make([]int, w*h)
		for _, r := range append(p.gauges, p.header, p.banner, p.table, p.chart, p.slots, p.facts, p.sweep, p.events, p.advice, p.footer) {
			for i := range r.w * r.h {
				used[(r.y+i/r.w)*w+r.x+i%r.w]++
			}
		}
		for i, n := range used {
			if air := i/w == p.table.y-1 || i/w == p.chart.y-1; n != 1 && (n > 1 || !air) {
				t.Fatalf("cell %d,%d is used %d times", i%w, i/w, n)
			}
		}
		if p.chart.h < 5 || p.table.h < 2 {
			t.Fatalf("the chart has %d rows and the table %d", p.chart.h, p.table.h)
		}
	})
}

// TestMain seeds the property tests; -rapid.seed tries others.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}
