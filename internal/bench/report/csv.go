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
)

// cell keeps a spreadsheet from taking text for a formula.
func cell(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

func blank[T any](v *T, format func(T) string) string {
	if v == nil {
		return ""
	}
	return format(*v)
}

func exact(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

const loadHeads = "run server_id model variant name concurrency rate_per_s prompt_tokens gen_tokens "

func loadCells(run string, l compare.Load) []string {
	return []string{
		cell(run), cell(l.ServerID), cell(l.Model), cell(l.Variant), cell(l.Name), when(l.Rate == 0, whole(l.Concurrency)),
		when(l.Rate > 0, exact(l.Rate)), blank(l.PromptTokens, whole), whole(l.GenTokens),
	}
}

func stepsCSV(w io.Writer, run record.Run) error {
	heads := strings.Fields(loadHeads + "requests failed stopped cut total_prompt_tokens total_cached_tokens total_gen_tokens wall_ms throughput_tok_s")
	for _, figure := range []string{"decode_tok_s", "prompt_tok_s", "ttft_ms", "tpot_ms", "total_ms"} {
		heads = append(heads, figure+"_mean", figure+"_p50", figure+"_p90", figure+"_p99")
	}
	rows := [][]string{append(heads, "peak_memory_bytes", "peak_gpu_memory_bytes", "cpu_percent", "ceiling_used", "skipped", "notes")}
	for _, step := range run.Steps {
		s := step.Summary
		row := append(loadCells(run.ID, compare.LoadOf(step)), whole(s.Requests), whole(s.Failed), whole(s.Stopped), whole(s.Cut),
			blank(s.PromptTokens, whole), blank(s.CachedTokens, whole), blank(s.GenTokens, whole), blank(step.WallMs, exact), blank(s.ThroughputTokS, exact))
		for _, v := range []record.Stats{s.DecodeTokS, s.PromptTokS, s.TTFTMs, s.TPOTMs, s.TotalMs} {
			row = append(row, blank(v.Mean, exact), blank(v.P50, exact), blank(v.P90, exact), blank(v.P99, exact))
		}
		var codes []string
		for _, note := range step.Notes {
			codes = append(codes, note.Code)
		}
		rows = append(rows, append(row, blank(s.PeakMemoryBytes, whole), blank(s.PeakGPUMemoryBytes, whole), blank(s.CPUPercent, exact),
			blank(s.CeilingUsed, exact), blank(step.Skipped, cell), cell(strings.Join(codes, " "))))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// RequestsCSV writes a row for each request, where the csv format has one for each step.
func RequestsCSV(w io.Writer, run record.Run) error {
	rows := [][]string{strings.Fields(loadHeads + "started load_ms ttft_ms tpot_ms total_ms request_prompt_tokens request_cached_tokens " +
		"request_gen_tokens decode_tok_s prompt_tok_s server_decode_tok_s finish error")}
	for _, step := range run.Steps {
		for _, r := range step.Requests {
			rows = append(rows, append(loadCells(run.ID, compare.LoadOf(step)), r.Started.Format(time.RFC3339Nano),
				blank(r.LoadMs, exact), blank(r.TTFTMs, exact), blank(r.TPOTMs, exact), blank(r.TotalMs, exact),
				blank(r.PromptTokens, whole), blank(r.CachedTokens, whole), blank(r.GenTokens, whole),
				blank(r.DecodeTokS, exact), blank(r.PromptTokS, exact), blank(r.Server.DecodeTokS, exact), blank(r.Finish, cell), blank(r.Error, cell)))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func changesCSV(w io.Writer, c compare.Comparison) error {
	rows := [][]string{strings.Fields(loadHeads + "baseline same_size figure before after change_percent noise_percent exceeds_noise regression")}
	for _, later := range c.Runs {
		for _, pair := range later.Steps {
			for _, d := range pair.Changes {
				rows = append(rows, slices.Concat(loadCells(later.ID, pair.Load), []string{
					cell(c.Baseline), strconv.FormatBool(pair.SameSize), d.Figure, exact(d.Before), blank(d.After, exact), exact(d.Percent),
					blank(d.NoisePercent, exact), blank(d.ExceedsNoise, strconv.FormatBool), strconv.FormatBool(d.Regression),
				}))
			}
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
