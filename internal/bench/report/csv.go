package report

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
)

// cell keeps a spreadsheet from taking text for a formula.
func cell(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

func exact(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

const loadHeads = "run server_id model variant name concurrency rate_per_s prompt_tokens gen_tokens "

func loadCells(run string, l compare.Load) []string {
	return []string{
		cell(run), cell(l.ServerID), cell(l.Model), cell(l.Variant), cell(l.Name), when(l.Rate == 0, format.Whole(l.Concurrency)),
		when(l.Rate > 0, exact(l.Rate)), maybe.Format(l.PromptTokens, format.Whole, ""), format.Whole(l.GenTokens),
	}
}

func stepsCSV(w io.Writer, run record.Run) error {
	heads := strings.Fields(loadHeads + "requests failed stopped cut total_prompt_tokens total_cached_tokens total_gen_tokens wall_ms throughput_tok_s")
	for _, figure := range []string{"decode_tok_s", "prompt_tok_s", "ttft_ms", "tpot_ms", "total_ms"} {
		heads = append(heads, figure+"_mean", figure+"_p50", figure+"_p90", figure+"_p99")
	}
	heads = append(heads, "peak_memory_bytes", "peak_gpu_memory_bytes", "cpu_percent", "ceiling_used", "skipped", "notes")
	heads = append(heads, "other_cpu_percent", "cached_share", "rounds")
	for _, figure := range []string{"throughput_tok_s", "decode_tok_s_mean", "prompt_tok_s_mean", "ttft_ms_mean", "tpot_ms_mean", "total_ms_mean"} {
		heads = append(heads, figure+"_low", figure+"_high")
	}
	rows := [][]string{heads}
	for _, step := range withIntervals(run).Steps {
		s := step.Summary
		row := append(loadCells(run.ID, compare.LoadOf(step)), format.Whole(s.Requests), format.Whole(s.Failed), format.Whole(s.Stopped), format.Whole(s.Cut),
			maybe.Format(s.PromptTokens, format.Whole, ""), maybe.Format(s.CachedTokens, format.Whole, ""), maybe.Format(s.GenTokens, format.Whole, ""), maybe.Format(step.WallMs, exact, ""), maybe.Format(s.ThroughputTokS, exact, ""))
		intervals := []*record.Interval{s.ThroughputInterval}
		for _, v := range []record.Stats{s.DecodeTokS, s.PromptTokS, s.TTFTMs, s.TPOTMs, s.TotalMs} {
			intervals = append(intervals, v.MeanInterval)
			if s.Requests-s.Failed < summary.LeastForP99 {
				v.P99 = nil
			}
			row = append(row, maybe.Format(v.Mean, exact, ""), maybe.Format(v.P50, exact, ""), maybe.Format(v.P90, exact, ""), maybe.Format(v.P99, exact, ""))
		}
		var codes []string
		for _, note := range step.Notes {
			codes = append(codes, string(note.Code))
		}
		row = append(row, maybe.Format(s.PeakMemoryBytes, format.Whole, ""), maybe.Format(s.PeakGPUMemoryBytes, format.Whole, ""), maybe.Format(s.CPUPercent, exact, ""),
			maybe.Format(s.CeilingUsed, exact, ""), maybe.Format(step.Skipped, cell, ""), cell(strings.Join(codes, " ")))
		row = append(row, maybe.Format(s.OtherCPUPercent, exact, ""), maybe.Format(s.CachedShare, exact, ""), strconv.Itoa(max(1, len(step.Rounds))))
		for _, interval := range intervals {
			if interval == nil {
				row = append(row, "", "")
			} else {
				row = append(row, exact(interval.Low), exact(interval.High))
			}
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// RequestsCSV writes a row for each request, where the csv format has one for each step.
func RequestsCSV(w io.Writer, run record.Run) error {
	rows := [][]string{strings.Fields(loadHeads + "started load_ms ttft_ms tpot_ms total_ms request_prompt_tokens request_cached_tokens " +
		"request_gen_tokens decode_tok_s prompt_tok_s server_decode_tok_s finish error round")}
	for _, step := range run.Steps {
		for _, r := range step.Requests {
			rows = append(rows, append(loadCells(run.ID, compare.LoadOf(step)), r.Started.Format(time.RFC3339Nano),
				maybe.Format(r.LoadMs, exact, ""), maybe.Format(r.TTFTMs, exact, ""), maybe.Format(r.TPOTMs, exact, ""), maybe.Format(r.TotalMs, exact, ""),
				maybe.Format(r.PromptTokens, format.Whole, ""), maybe.Format(r.CachedTokens, format.Whole, ""), maybe.Format(r.GenTokens, format.Whole, ""),
				maybe.Format(r.DecodeTokS, exact, ""), maybe.Format(r.PromptTokS, exact, ""), maybe.Format(r.Server.DecodeTokS, exact, ""), maybe.Format(r.Finish, cell, ""), maybe.Format(r.Error, cell, ""), strconv.Itoa(max(1, r.Round))))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func changesCSV(w io.Writer, c compare.Comparison) error {
	rows := [][]string{strings.Fields(loadHeads + "baseline same_size figure before after change_percent noise_percent exceeds_noise regression")}
	for _, later := range c.Runs {
		add := func(load []string, sameSize bool, changes []compare.Change) {
			for _, d := range changes {
				rows = append(rows, slices.Concat(load, []string{
					cell(c.Baseline), strconv.FormatBool(sameSize), d.Figure, exact(d.Before), maybe.Format(d.After, exact, ""), exact(d.Percent),
					maybe.Format(d.NoisePercent, exact, ""), maybe.Format(d.ExceedsNoise, strconv.FormatBool, ""), strconv.FormatBool(d.Regression),
				}))
			}
		}
		for _, pair := range later.Steps {
			add(loadCells(later.ID, pair.Load), pair.SameSize, pair.Changes)
		}
		for _, overall := range later.Overall {
			// It has no users, rate or sizes of its own.
			load := []string{cell(later.ID), cell(overall.ServerID), cell(overall.Model), cell(overall.Variant), allSteps, "", "", "", ""}
			add(load, true, overall.Changes)
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
