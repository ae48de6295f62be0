package summary

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

const (
	// tooSmall is a difference between settings that is not worth more rounds.
	tooSmall = 0.03
	// worthFinding is the least difference that the advice on more rounds aims at.
	worthFinding = 0.05
	// mostAdvised is the most rounds that anyone would wait for.
	mostAdvised = 100
	// MaxRounds is the most that a flag sweep runs.
	MaxRounds = 1000
	// busyMachine is other load, in percent of one core, that is worth naming.
	busyMachine = 50
)

// Standing is what a ranking of settings shows so far.
type Standing struct {
	// ranked have a score, the leader first.
	ranked []record.Rank
	// rivals are the other settings that the leader is not shown to beat, the nearest first.
	rivals []record.Rank
	// beaten are those that it is.
	beaten []record.Rank
}

// StandingOf reads a ranking of settings.
func StandingOf(ranking []record.Rank) Standing {
	var s Standing
	for _, r := range ranking {
		if r.Score == nil || *r.Score <= 0 {
			continue
		}
		s.ranked = append(s.ranked, r)
		leader := s.ranked[0]
		known := leader.ScoreInterval != nil && r.ScoreInterval != nil
		switch {
		case r.Variant == leader.Variant:
		case known && leader.ScoreInterval.Low > r.ScoreInterval.High:
			s.beaten = append(s.beaten, r)
		default:
			s.rivals = append(s.rivals, r)
		}
	}
	return s
}

// Winner is the setting that is shown to beat every other, or nil.
func (s Standing) Winner() *string {
	if len(s.rivals) > 0 || len(s.beaten) == 0 {
		return nil
	}
	return &s.ranked[0].Variant
}

// Settled reports whether more rounds could show nothing that matters.
func (s Standing) Settled() bool { return len(s.rivals) == 0 || s.widestGap() < tooSmall }

// Beaten reports whether the leader is shown to be better than a setting, so that it needs no more rounds.
func (s Standing) Beaten(variant string) bool {
	named := func(r record.Rank) bool { return r.Variant == variant }
	return slices.ContainsFunc(s.beaten, named) && !slices.ContainsFunc(s.rivals, named)
}

// widestGap is the most that the leader could be ahead of a rival, as a fraction.
func (s Standing) widestGap() float64 {
	leader := s.ranked[0].ScoreInterval
	var widest float64
	for _, r := range s.rivals {
		if leader == nil || r.ScoreInterval == nil {
			return math.Inf(1)
		}
		widest = max(widest, leader.High/r.ScoreInterval.Low-1)
	}
	return widest
}

// Conclusion says in words what a run's ranking of settings shows; nil if it has none.
func Conclusion(run record.Run) *sample.Note {
	if run.Status == record.Cancelled {
		return OfCancelled(conclusion(run))
	}
	return conclusion(run)
}

func conclusion(run record.Run) *sample.Note {
	if run.Best() == nil {
		return nil
	}
	s := StandingOf(run.Ranking)
	if len(s.ranked) == 0 {
		return nil
	}
	leader := s.ranked[0]
	switch {
	case len(s.rivals)+len(s.beaten) == 0:
		return &sample.Note{Code: record.NoteOneSetting, Message: leader.Variant + " is the only setting that was measured."}
	case len(s.rivals) == 0:
		return &sample.Note{Code: record.NoteWinner, Message: s.victory()}
	}
	message := fmt.Sprintf("Between %s: no difference shown", variantList(append([]record.Rank{leader}, s.rivals...)))
	if leader.Rounds > 1 {
		message += " in " + format.Plural(leader.Rounds, "round")
	}
	message += "."
	if len(s.beaten) > 0 {
		message += fmt.Sprintf(" %s is faster than %s.", leader.Variant, variantList(s.beaten))
	}
	message += " " + s.advice(run)
	return &sample.Note{Code: record.NoteNoDifference, Message: message}
}

func (s Standing) victory() string {
	leader, next := s.ranked[0], s.beaten[0]
	least := leader.ScoreInterval.Low/next.ScoreInterval.High - 1
	most := leader.ScoreInterval.High/next.ScoreInterval.Low - 1
	message := fmt.Sprintf("%s wins: it is %s faster than %s (between %s and %s, in %s)", leader.Variant,
		format.Fraction(lead(leader, next)), next.Variant, format.Fraction(least), format.Fraction(most), format.Plural(leader.Rounds, "round"))
	if len(s.beaten) > 1 {
		slowest := s.beaten[len(s.beaten)-1]
		message += fmt.Sprintf(", and %s faster than the slowest, %s", format.Fraction(lead(leader, slowest)), slowest.Variant)
	}
	return message + "."
}

func lead(ahead, behind record.Rank) float64 { return *ahead.Score / *behind.Score - 1 }

// advice says what would settle it.
func (s Standing) advice(run record.Run) string {
	gap := s.widestGap()
	switch {
	case math.IsInf(gap, 1):
		return "One launch of a setting cannot show how much launches differ: --rounds 5 would begin to settle it."
	case gap < tooSmall:
		return fmt.Sprintf("Any difference is under %s.", format.Fraction(tooSmall))
	}
	leader := s.ranked[0]
	aim := max(worthFinding, lead(leader, s.rivals[0]))
	rounds := s.roundsToShow(aim)
	advice := fmt.Sprintf("To settle a difference of %s, ", format.Fraction(aim))
	switch {
	case rounds == 0:
		hidden := "any difference"
		if gap < 1 {
			hidden = "a difference of up to " + format.Fraction(gap)
		}
		advice = "The noise could hide " + hidden + ". To settle it, "
		advice += "measure longer in each round, with --repeat or --gen-tokens."
	case run.Ended == nil:
		advice += fmt.Sprintf("run about %d rounds: --rounds %[1]d.", rounds)
	default:
		took := run.Ended.Sub(run.Started).Seconds() * float64(rounds) / float64(leader.Rounds)
		minutes := int(math.Ceil(took / time.Minute.Seconds()))
		advice += fmt.Sprintf("run about %d rounds (%s): --rounds %[1]d.", rounds, format.Plural(max(1, minutes), "minute"))
	}
	others := OtherLoad(run)
	if others != nil && *others >= busyMachine {
		advice += fmt.Sprintf(" Other work kept %.1f cores busy: an idle machine would settle it sooner.", *others/100)
	}
	return advice
}

// OtherLoad is the mean over a run's steps of the machine's other load, in percent of one core; nil if unknown.
func OtherLoad(run record.Run) *float64 {
	return Stats(Values(run.Steps, func(s record.Step) *float64 { return s.Summary.OtherCPUPercent })).Mean
}

// roundsToShow is how many rounds would separate the leader from its nearest rival, if that
// were slower by the given fraction and the noise stayed as it is. It is 0 past mostAdvised.
func (s Standing) roundsToShow(difference float64) int {
	leader, rival := s.ranked[0], s.rivals[0]
	others := max(1, len(s.ranked)-1)
	// The least difference that counts, for each unit of noise.
	perNoise := func(rounds int) float64 {
		return StudentT(others*(rounds-1), falseLead/float64(rounds)/2) / math.Sqrt(float64(rounds))
	}
	now := math.Log(leader.ScoreInterval.High / *leader.Score) + math.Log(*rival.Score/rival.ScoreInterval.Low)
	noise := now / perNoise(max(2, leader.Rounds))
	for rounds := max(2, leader.Rounds) + 1; rounds <= mostAdvised; rounds += 1 + rounds/10 {
		if noise*perNoise(rounds) < math.Log1p(difference) {
			return rounds
		}
	}
	return 0
}

// variantList names a few settings, and counts the rest.
func variantList(ranks []record.Rank) string {
	const most = 4
	var names []string
	for _, r := range ranks {
		if !slices.Contains(names, r.Variant) {
			names = append(names, r.Variant)
		}
	}
	if len(names) > most {
		names = append(names[:most-1], fmt.Sprintf("%d others", len(names)-most+1))
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
