package ui

import (
	"context"
	"errors"
	"math"
	"regexp"
	"strings"
	"testing"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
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

// oddScreen has the same odd text and figures wherever they can come from outside.
func oddScreen(name, text string, figure float64, count int64) *rig {
	oddRun := savedRun()
	oddRun.Setups[0].Model, oddRun.Limitations[0].Message = name, text
	oddRun.Steps[0].Name, oddRun.Steps[1].Summary.ThroughputTokS = text, &figure
	s := newScreen(80, 24, Options{
		Measure: func(context.Context, string, []int) (string, error) { return text, nil },
		Log:     func(context.Context, string) ([]string, error) { return []string{name, text}, nil },
		Sweeper: new(sweeper),
		OpenRun: func(string) (record.Run, error) { return oddRun, nil },
		Runs:    func() ([]record.Run, []error) { return []record.Run{oddRun, {}}, []error{errors.New(text)} },
	})
	return s.play(func(round int) *monitor.Snapshot {
		snapshot := full(round)
		server, gpu := &snapshot.Servers[0], &snapshot.Hosts[0].GPUs[0]
		gpu.Name, gpu.Processes[1].Name, gpu.Processes[1].Bytes, snapshot.Servers[2].Problem = name, &text, &count, &text
		server.Name, server.Model, server.Version, server.Notes = text, &name, &text, []sample.Note{{Message: text}}
		server.DecodeTokS, server.CPUPercent, server.BandwidthGBs = &figure, &figure, &figure
		server.MemoryBytes, server.SlotsTotal, server.Slots[0].HeldTokens = &count, &count, &count
		snapshot.Requests = traffic(206)
		for i := range snapshot.Requests {
			r := &snapshot.Requests[i]
			r.Model, r.Caller.Name, r.PromptProgress, r.TotalMs, r.ContextUsed, r.GenTokens = nil, text, &figure, &figure, &figure, &count
		}
		for i := range snapshot.Events {
			e := &snapshot.Events[i]
			e.Message, e.Summary, e.PostMortem.LogTail, e.PostMortem.LimitBytes = text, text, []string{name}, &count
		}
		return snapshot
	}, 168, 172)
}

func TestEveryFrameFitsAtAnySizeWithAnyText(t *testing.T) {
	keys := strings.Fields("1 2 3 4 5 6 up down left shift+left right enter esc end space + - g i s / ? m x y b B c o w f tab 界")
	rapid.Check(t, func(t *rapid.T) {
		figure := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, math.NaN(), math.Inf(1)})).Draw(t, "figure")
		s := oddScreen(anyText().Draw(t, "name"), anyText().Draw(t, "text"), figure, rapid.Int64().Draw(t, "count"))
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 1, 6).Draw(t, "keys") {
			width, height := rapid.IntRange(1, 150).Draw(t, "width"), rapid.IntRange(1, 45).Draw(t, "height")
			if rapid.IntRange(0, 9).Draw(t, "small") < 9 {
				width, height = minWidth+width-1, minHeight+height-1
			}
			s.give(tea.WindowSizeMsg{Width: width, Height: height}).keys(key)
			s.give(tea.MouseClickMsg{X: rapid.IntRange(0, width).Draw(t, "x"), Y: rapid.IntRange(2, height+2).Draw(t, "y"), Button: tea.MouseLeft})
			rows := strings.Split(onlyColours.ReplaceAllString(s.View().Content, ""), "\n")
			if len(rows) != height {
				t.Fatalf("%d rows on %d×%d:\n%s", len(rows), width, height, s.text())
			}
			for _, row := range rows {
				control := strings.ContainsFunc(row, func(r rune) bool { return !unicode.IsGraphic(r) })
				if control || ansi.StringWidth(row) > width || ansi.StringWidth(row) != ansi.StringWidthWc(row) {
					t.Fatalf("on %d columns: %+q", width, row)
				}
			}
		}
	})
}

var onlyColours = regexp.MustCompile(`\x1b\[[\d;]*m`)
