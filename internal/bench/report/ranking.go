package report

import (
	"cmp"
	"fmt"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
)

const (
	modelScores   = "The score is 70 for speed and 30 for the first token, each against the best. Medians are over the warm requests of all tasks."
	settingScores = "The score is how fast the steps got done, prompts included, as a share of the best. Settings differ where their intervals " +
		"do not overlap. Medians are over the requests of all steps, and the peak is the best step's tok/s all."
)

func (s *sheet) ranking() {
	if len(s.run.Ranking) == 0 {
		return
	}
	t := table{keys: 2, heads: []string{
		"#", "Subject", "score", "interval", "rounds", "median tok/s", "peak tok/s", "median prompt tok/s", "median first token",
		"load", "size", "peak RAM", "on GPU",
	}}
	scores := chart{title: "Score", series: make([]series, 1)}
	for _, r := range s.run.Ranking {
		name := cmp.Or(s.names.of(r.Subject), r.Model)
		t.row(format.Figure(r.Rank, format.Whole), name, format.Figure(r.Score, format.Number), maybe.Format(r.ScoreInterval, between, format.Unknown),
			format.Figure(maybe.NonZero(int64(r.Rounds)), format.Whole),
			format.Figure(r.DecodeTokS, format.Number), format.Figure(r.ThroughputTokS, format.Number), format.Figure(r.PromptTokS, format.Number),
			format.Figure(r.TTFTMs, format.Latency), format.Figure(r.LoadMs, format.Latency),
			format.Figure(r.ModelBytes, format.Size), format.Figure(r.PeakMemoryBytes, format.Size), format.Figure(r.GPUShare, format.Fraction))
		scores.labels = append(scores.labels, name)
		scores.colours = append(scores.colours, s.colourOf(r.Subject))
		scores.series[0].add(r.Score, r.ScoreInterval)
	}
	how := modelScores
	if s.run.Ranking[0].Variant != "" {
		how = settingScores
	}
	s.add(section{title: "Ranking", place: placeRanking, text: []string{how}, table: t, charts: []chart{scores}})
}

func between(i record.Interval) string {
	return fmt.Sprintf("%s to %s", format.Number(i.Low), format.Number(i.High))
}

// verdicts ends with what a flag sweep shows, and the command of a setting that can be recommended.
func (s *sheet) verdicts() {
	verdict := section{title: "Verdict", place: placeVerdict}
	best, conclusion := s.run.Best(), summary.Conclusion(s.run)
	if conclusion != nil {
		verdict.text = []string{conclusion.Message}
		if conclusion.Code != record.NoteNoDifference && best.Command != "" {
			verdict.code = []string{best.Command}
		}
	} else if s.run.Status == record.Cancelled {
		verdict.text = []string{summary.CutShort}
	}
	for _, setup := range s.run.Setups {
		leads := best == nil || best.Subject == setup.Subject
		if setup.Verdict == nil || !leads {
			continue
		}
		// One setting's speed would only repeat the ranking, and seem to recommend it.
		repeats := conclusion != nil && setup.Verdict.Code == record.NoteOneLevel
		if !repeats {
			verdict.text = append(verdict.text, join(": ", s.names.of(setup.Subject), s.verdictOf(setup)))
		}
	}
	s.add(verdict)
}

func (s *sheet) verdictOf(setup record.Setup) string {
	restated := summary.Restate(*setup.Verdict, s.run.StepsOf(setup.Subject), setup.Slots)
	return cmp.Or(restated, setup.Verdict).Message
}
