package ui

import (
	"context"
	"errors"
	"flag"
	"math"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

var styles = regexp.MustCompile("\x1b\\[[0-9;]*m")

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
			Runs: func() ([]record.Run, []error) {
				run := savedRun()
				run.Setups[0].Model, run.Steps[0].Name, run.Steps[1].Summary.ThroughputTokS = name, text, &figure
				return []record.Run{run, {}}, []error{errors.New(text)}
			},
		})
		s.setLook(look{s.look.profile, true, rapid.Bool().Draw(t, "ascii")})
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
			s.give(tea.WindowSizeMsg{Width: w, Height: h})
			lines := strings.Split(styles.ReplaceAllString(s.keys(key).View().Content, ""), "\n")
			if len(lines) != h {
				t.Fatalf("%d lines on %d rows", len(lines), h)
			}
			for _, l := range lines {
				if ansi.StringWidth(l) != w || ansi.StringWidthWc(l) != w || !utf8.ValidString(l) || strings.ContainsFunc(l, func(r rune) bool { return !unicode.IsGraphic(r) }) {
					t.Fatalf("on %d columns: %+q", w, l)
				}
			}
		}
	})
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
			header: 1 + upTo(20), banner: upTo(2), servers: 1 + upTo(100), advice: upTo(4),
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
