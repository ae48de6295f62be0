// Package report writes runs and comparisons for people and for programs. Text,
// Markdown and HTML are three renderings of one document.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
)

// Format is a way to write a report.
type Format string

// Formats lists them, the default first.
func Formats() []string { return []string{"text", "markdown", "html", "csv", "json", "status"} }

// ParseFormat takes a format's name in any case.
func ParseFormat(name string) (Format, error) {
	format := strings.ToLower(name)
	if format == "md" {
		format = "markdown"
	}
	if !slices.Contains(Formats(), format) {
		return "", fmt.Errorf("there is no format %q: choose from %s", name, strings.Join(Formats(), ", "))
	}
	return Format(format), nil
}

// Text writes a run's main results in plain text, so many cells wide.
func Text(w io.Writer, run record.Run, width int) error {
	d := ofRun(run)
	d.sections = slices.DeleteFunc(d.sections, func(s section) bool { return s.detail })
	return d.write(w, "text", width)
}

// Run writes all of a run. Only text has a width.
func Run(w io.Writer, run record.Run, format Format, width int) error {
	switch format {
	case "json":
		data, err := store.Encode(run)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	case "csv":
		return stepsCSV(w, run)
	case "status":
		return status(w, runStatus(run))
	}
	return ofRun(run).write(w, format, width)
}

// Comparison writes how later runs differ from the first.
func Comparison(w io.Writer, c compare.Comparison, format Format, width int) error {
	switch format {
	case "json":
		return json.NewEncoder(w).Encode(c)
	case "csv":
		return changesCSV(w, c)
	case "status":
		return status(w, comparisonStatus(c))
	}
	return ofComparison(c).write(w, format, width)
}
