package report

import (
	"cmp"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/units"
)

func (s *sheet) ranking() {
	t := table{keys: 2, heads: []string{"#", "Subject", "score", "tok/s each", "tok/s all", "prompt tok/s", "first token", "load", "size", "peak RAM", "on GPU"}}
	scores := chart{title: "Score", series: make([]series, 1)}
	for _, r := range s.run.Ranking {
		name := cmp.Or(s.names.of(r.Subject), r.Model)
		t.row(units.Show(r.Rank, units.Whole), name, units.Show(r.Score, units.Number), units.Show(r.DecodeTokS, units.Number), units.Show(r.ThroughputTokS, units.Number), units.Show(r.PromptTokS, units.Number),
			units.Show(r.TTFTMs, units.Millis), units.Show(r.LoadMs, units.Millis), units.Show(r.ModelBytes, units.Size), units.Show(r.PeakMemoryBytes, units.Size), units.Show(r.GPUShare, units.Share))
		scores.labels, scores.series[0].values = append(scores.labels, name), append(scores.series[0].values, plotted(r.Score))
	}
	if len(t.rows) > 0 {
		how := "The score is 70 for speed and 30 for the first token, each against the best. Speeds and times are medians of the warm requests."
		if s.run.Ranking[0].Variant != "" {
			how = "The score is how fast the steps got done, prompts included, as a share of the best. tok/s all is the best step's; other speeds and times are medians."
		}
		s.add(section{title: "Ranking", text: []string{how}, table: t, charts: []chart{scores}})
	}
	if best := s.run.Best(); best != nil {
		winner := section{title: "Best", text: []string{margin(s.run.Ranking)}}
		if best.Command != "" {
			winner.code = []string{best.Command}
		}
		s.add(winner)
	}
}

func (s *sheet) verdicts() {
	var lines []string
	for _, setup := range s.run.Setups {
		if best := s.run.Best(); setup.Verdict != nil && (best == nil || best.Subject == setup.Subject) {
			lines = append(lines, join(": ", s.names.of(setup.Subject), setup.Verdict.Message))
		}
	}
	s.add(section{title: "Verdict", text: lines})
}

// margin says what the best setting gains over the others that have a score.
func margin(ranking []record.Rank) string {
	best := ranking[0]
	others := slices.DeleteFunc(slices.Clone(ranking[1:]), func(r record.Rank) bool { return maybe.Value(r.Score) <= 0 })
	if len(others) == 0 || best.Score == nil {
		return best.Variant + " is the only setting that was measured."
	}
	next, last := others[0], others[len(others)-1]
	lead := func(r record.Rank) string { return units.Share(*best.Score / *r.Score - 1) + " more than " }
	text := best.Variant + " scores " + lead(next) + cmp.Or(next.Variant, next.Model)
	if *best.Score < *next.Score*closeScore {
		text += ", which may be noise"
	}
	if len(others) > 1 {
		text += ", and " + lead(last) + "the slowest, " + cmp.Or(last.Variant, last.Model)
	}
	return text + "."
}

// closeScore is the least lead that is not called noise.
const closeScore = 1.05
