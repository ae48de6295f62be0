package summary

import (
	"maps"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"llmtop/internal/bench/record"
)

const (
	// falseLead, divided by the number of rounds, is the chance that two equal settings'
	// intervals stop overlapping in that round. A sweep tests after every round and ends when they
	// do, so each test must be strict: together they come to about 3%.
	falseLead = 0.02
	// leastMargin keeps a lead under 1% from winning. A setting's place in the order can give it that much.
	leastMargin = 0.005
	// The fit is exact after one pass where all settings ran every round, and else it needs a few.
	fitPasses = 50
	fitted    = 1e-9
)

// byRound has one setting's figure for each round that it ran.
type byRound map[int]float64

type scoreEstimate struct {
	score    float64
	interval *record.Interval
}

// estimateScores fits each score as a setting's speed times a round's speed, so that a
// machine that slows down slows all settings alike. What the fit leaves over is the noise.
// An interval is half of the least difference that counts: two that do not overlap differ.
func estimateScores(scores []byRound) []scoreEstimate {
	settings, rounds := fitRounds(scores)
	squares := make([]float64, len(scores))
	samples := 0
	for i, own := range scores {
		samples += len(own)
		for _, number := range slices.Sorted(maps.Keys(own)) {
			left := math.Log(own[number]) - settings[i] - rounds[number]
			squares[i] += left * left
		}
	}
	freedom := samples - len(scores) - len(rounds) + 1
	// 100 is the best pace over all rounds together. A fitted score can come out a little higher, so all are scaled down.
	excess := max(0, slices.Max(settings)-math.Log(100))
	estimates := make([]scoreEstimate, len(scores))
	var critical float64
	if freedom >= 1 {
		critical = StudentT(freedom, falseLead/float64(len(rounds))/2)
	}
	for i, own := range scores {
		// Rounded, so that a score of one round is what went in.
		score := max(1e-9, math.Round(math.Exp(settings[i]-excess)*1e9)/1e9)
		estimates[i].score = score
		if freedom < 1 || len(own) < 2 {
			continue
		}
		n := float64(len(own))
		pooled := *total(squares) / float64(freedom)
		// A setting that is noisier than the rest, as one that uses every core is, keeps its own noise.
		variance := max(pooled, squares[i]/(float64(freedom)*n/float64(samples)))
		margin := min(max(leastMargin, critical*math.Sqrt(2*variance/n)/2), math.Log(100))
		estimates[i].interval = &record.Interval{Low: score * math.Exp(-margin), High: score * math.Exp(margin)}
	}
	return estimates
}

// fitRounds splits the logarithm of each score into its setting's part and its round's, by least squares.
func fitRounds(scores []byRound) (settings []float64, rounds byRound) {
	settings, rounds = make([]float64, len(scores)), byRound{}
	for range fitPasses {
		left := map[int][]float64{}
		for i, own := range scores {
			var parts []float64
			numbers := slices.Sorted(maps.Keys(own))
			for _, number := range numbers {
				parts = append(parts, math.Log(own[number])-rounds[number])
			}
			settings[i] = stats.Mean(parts)
			for _, number := range numbers {
				left[number] = append(left[number], math.Log(own[number])-settings[i])
			}
		}
		var moved float64
		for number, parts := range left {
			mean := stats.Mean(parts)
			moved = max(moved, math.Abs(mean-rounds[number]))
			rounds[number] = mean
		}
		if moved < fitted {
			break
		}
	}
	return settings, rounds
}
