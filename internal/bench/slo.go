package bench

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
)

// objective is one of --slo, with the way to read its figure.
type objective struct {
	record.Objective
	of func(record.Summary) *float64
}

func parseObjectives(list string) (all []objective, err error) {
	for item := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' }) {
		name, limit, _ := strings.Cut(strings.ReplaceAll(item, " ", ""), "=")
		o, ok := objectiveNamed(name)
		if !ok {
			return nil, Usage("--slo has no %q: use ttft, tpot, total, decode or prompt with _mean, _p50, _p90 or _p99, or throughput, as in ttft_p90=2s,decode_p50=20", name)
		}
		needs, example := "a speed above zero", "20, in tokens a second"
		o.Limit, err = strconv.ParseFloat(strings.TrimSuffix(limit, "tok/s"), 64)
		if o.AtMost {
			var d time.Duration
			d, err = time.ParseDuration(limit)
			o.Limit, needs, example = float64(d)/float64(time.Millisecond), "a time above zero with its unit", "2s or 500ms"
		}
		if err != nil || o.Limit <= 0 || math.IsNaN(o.Limit) || math.IsInf(o.Limit, 0) {
			return nil, Usage("--slo %s needs %s, as in %s=%s", name, needs, name, example)
		}
		all = append(all, o)
	}
	return all, nil
}

// The two parts of an objective's name, as in ttft_p90.
var (
	objectiveFigures = map[string]func(record.Summary) record.Stats{
		"ttft":   func(s record.Summary) record.Stats { return s.TTFTMs },
		"tpot":   func(s record.Summary) record.Stats { return s.TPOTMs },
		"total":  func(s record.Summary) record.Stats { return s.TotalMs },
		"decode": func(s record.Summary) record.Stats { return s.DecodeTokS },
		"prompt": func(s record.Summary) record.Stats { return s.PromptTokS },
	}
	objectiveStatistics = map[string]func(record.Stats) *float64{
		"mean": func(s record.Stats) *float64 { return s.Mean },
		"p50":  func(s record.Stats) *float64 { return s.P50 },
		"p90":  func(s record.Stats) *float64 { return s.P90 },
		"p99":  func(s record.Stats) *float64 { return s.P99 },
	}
)

func objectiveNamed(name string) (objective, bool) {
	o := objective{Objective: record.Objective{Name: name, Unit: "tok/s"}}
	if name == "throughput" {
		o.of = func(s record.Summary) *float64 { return s.ThroughputTokS }
		return o, true
	}
	figure, statistic, _ := strings.Cut(name, "_")
	statsOf, knownFigure := objectiveFigures[figure]
	valueOf, knownStatistic := objectiveStatistics[statistic]
	o.AtMost = slices.Contains([]string{"ttft", "tpot", "total"}, figure)
	if o.AtMost {
		o.Unit = "ms"
	}
	o.of = func(s record.Summary) *float64 { return valueOf(statsOf(s)) }
	return o, knownFigure && knownStatistic
}

// judge holds each subject's worst warm step against a valid list of objectives.
func judge(run record.Run, list string) []record.Objective {
	objectives, _ := parseObjectives(list)
	var judged []record.Objective
	for _, setup := range run.Setups {
		steps := slices.DeleteFunc(run.StepsOf(setup.Subject), func(step record.Step) bool { return step.Name == summary.Cold })
		for _, o := range objectives {
			o.Subject = setup.Subject
			values := summary.Values(steps, func(step record.Step) *float64 { return o.of(step.Summary) })
			switch {
			case len(values) == 0:
			case o.AtMost:
				o.Value, o.Met = new(slices.Max(values)), slices.Max(values) <= o.Limit
			default:
				o.Value, o.Met = new(slices.Min(values)), slices.Min(values) >= o.Limit
			}
			judged = append(judged, o.Objective)
		}
	}
	return judged
}
