package report

import (
	"bytes"
	"encoding/csv"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
)

var samples = []string{"../store/testdata/schema-1.json", "testdata/load.json", "testdata/launch.json"}

func open(t testing.TB, path string) record.Run {
	run, err := store.At("").Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func render(t testing.TB, run record.Run, format Format, width int) string {
	var out strings.Builder
	if err := Run(&out, run, format, width); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEveryFormatHasTheRunsFigures(t *testing.T) {
	run := open(t, samples[0])
	run.Steps[1].Summary.ThroughputTokS = new(4321.25)
	for format, want := range map[Format]string{
		"text": "2 users  4321  ███", "markdown": ", 4321.25]", "html": "<title>2 users: 4321 (", "csv": ",4321.25,", "json": ":4321.25,", "status": "peak 4321 tok/s",
	} {
		if got := render(t, run, format, 100); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", format, want, got)
		}
	}
}

func TestALoadReportHasItsTotalsSeriesAndObjectives(t *testing.T) {
	got := render(t, open(t, samples[1]), "text", 100)
	for _, want := range []string{"0 stopped by themselves, 31 cut at 64 tokens", "2499 in prompts", "1984 generated", "time between tokens", "Requests queued", "MISSED", "branch=main"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestTextFitsItsWidthAndLosesNoColumn(t *testing.T) {
	for _, path := range samples {
		run := open(t, path)
		for i := range run.Setups {
			run.Setups[i].Command, run.Setups[i].LogTail = "", nil // these are never broken
		}
		for _, width := range []int{40, 61, 80, 200} {
			got := render(t, run, "text", width)
			for line := range strings.Lines(got) {
				if ansi.StringWidth(line) > width {
					t.Errorf("%s at %d: %q", path, width, line)
				}
			}
			if !strings.Contains(got, "requests\n") && !strings.Contains(got, "requests  ") {
				t.Errorf("%s at %d lost a column:\n%s", path, width, got)
			}
		}
	}
}

func TestOutsideTextStaysText(t *testing.T) {
	const name = "=1|<b>[a](x)`\"%%{x}@me"
	run := open(t, samples[2])
	for i := range run.Setups {
		run.Setups[i].Variant += name
		run.Setups[i].LogTail = []string{"```", "</pre><b>"}
	}
	for i := range run.Steps {
		run.Steps[i].Variant += name
		run.Steps[i].Model = name
	}
	for i := range run.Ranking {
		run.Ranking[i].Variant += name
	}
	run.Labels, run.Error = map[string]string{name: name}, new(strings.Repeat("é", 300))
	if got := render(t, run, "html", 0); strings.Contains(got, "<b>") || !strings.Contains(got, "&lt;b&gt;") {
		t.Errorf("HTML:\n%s", got)
	}
	markdown := render(t, run, "markdown", 0)
	prose := regexp.MustCompile("(?s)````text.*?````|```(mermaid|text).*?```").ReplaceAllString(markdown, "")
	if regexp.MustCompile("<b>|[^\\\\]\\[a|1\\||@me|[^\\\\]`").MatchString(prose) {
		t.Errorf("Markdown:\n%s", prose)
	}
	for _, axis := range regexp.MustCompile(`x-axis .*`).FindAllString(markdown, -1) {
		if !regexp.MustCompile(`^x-axis \[("[^"%<{\[]*"(, )?)+\]$`).MatchString(axis) {
			t.Errorf("Mermaid: %s", axis)
		}
	}
	rows, err := csv.NewReader(strings.NewReader(render(t, run, "csv", 0))).ReadAll()
	if err != nil || rows[1][slices.Index(rows[0], "model")] != "'"+name || rows[1][slices.Index(rows[0], "peak_gpu_memory_bytes")] != "" {
		t.Errorf("CSV: %q, %v", rows, err)
	}
	if line := render(t, run, "status", 0); utf8.RuneCountInString(line) != 141 || strings.Count(line, "\n") != 1 {
		t.Errorf("status: %q", line)
	}
}

func FuzzAnyRunThatOpensCanBeReported(f *testing.F) {
	for _, path := range samples {
		data, _ := os.ReadFile(path)
		f.Add(data, 80)
	}
	f.Add([]byte(`{"schema":1,"id":"a","ranking":[{"rank":1,"variant":"x"}],"slo":[{}],"steps":[{},{"name":"load","series":[{"queued":1},{},{"queued":1}]}]}`), 0)
	base := open(f, samples[0])
	f.Fuzz(func(t *testing.T, data []byte, width int) {
		run, err := store.Decode(bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, format := range Formats() {
			out := bytes.NewBufferString(render(t, run, Format(format), width%300))
			if err := Comparison(out, compare.Runs([]record.Run{base, run, run}, new(5.0)), Format(format), width%300); err != nil {
				t.Error(err)
			}
			if bytes.Contains(out.Bytes(), []byte("\x1b")) {
				t.Errorf("%s has an escape: %q", format, out)
			}
		}
	})
}

func TestStatusOfARankedRunHasTheRankingsFigures(t *testing.T) {
	who := record.Subject{Model: "m"}
	run := record.Run{
		Status:  record.Done,
		Steps:   []record.Step{{Subject: who, Concurrency: 1, Summary: record.Summary{DecodeTokS: record.Stats{Mean: new(477.0)}, ThroughputTokS: new(417.0)}}},
		Ranking: []record.Rank{{Subject: who, Rank: new(int64(1)), DecodeTokS: new(465.0), TTFTMs: new(88.0)}, {}},
	}
	if got := render(t, run, "status", 0); got != "done: best m 465 tok/s, first token 88.0 ms\n" {
		t.Errorf("got %q", got)
	}
}

func TestWhatOneSubjectTellsIsNotSaidOfAll(t *testing.T) {
	run := record.Run{Setups: []record.Setup{
		{Subject: record.Subject{Model: "near"}, Engine: "e", Hardware: &record.Hardware{Cores: 8}},
		{Subject: record.Subject{Model: "far"}, Engine: "e"},
	}}
	if got := render(t, run, "markdown", 0); !strings.Contains(got, "| near | cores | 8 |") || !strings.Contains(got, "\nengine e\n") {
		t.Errorf("got\n%s", got)
	}
}

func TestAFoldedTitleMentionsNobody(t *testing.T) {
	var out strings.Builder
	document{sections: []section{{title: "Load: @team", detail: true}}}.markdown(&out)
	if !strings.Contains(out.String(), "<summary>Load: @&#8203;team</summary>") {
		t.Errorf("got %q", out.String())
	}
}

func TestAComparisonSaysThatItsWaitIsAMean(t *testing.T) {
	run := open(t, samples[0])
	var out strings.Builder
	if err := Comparison(&out, compare.Runs([]record.Run{run, run}, nil), "text", 140); err != nil || !strings.Contains(out.String(), "mean first token") {
		t.Errorf("%v:\n%s", err, out.String())
	}
}

func TestAFailureIsToldOnce(t *testing.T) {
	run := record.Run{
		Error: new("echo: round 1: no result"), Setups: []record.Setup{{Error: new("round 1: no result")}},
		Steps: []record.Step{{Requests: []record.Request{{Error: new("no result")}}}},
	}
	if got := render(t, run, "text", 100); strings.Count(got, "no result") != 1 {
		t.Errorf("got\n%s", got)
	}
}

func TestARankingSaysWhatItScores(t *testing.T) {
	if got := render(t, open(t, samples[2]), "markdown", 0); !strings.Contains(got, "prompts included, as a share of the best") || !strings.Contains(got, "| score | median tok/s | peak tok/s |") {
		t.Errorf("got\n%s", got)
	}
	if got := render(t, open(t, samples[2]), "html", 0); !strings.Contains(got, "<code>llmtop bandwidth</code>") {
		t.Errorf("got\n%s", got)
	}
}

func TestAFlagIsNotBrokenOverLines(t *testing.T) {
	if got := wrap("too long (--exclusive allows it)", 14); got != "too long\n(--exclusive\nallows it)" {
		t.Errorf("got %q", got)
	}
}
