// Package export writes snapshots for programs and for plain terminals.
package export

import (
	"bufio"
	"encoding/json"
	"io"

	"llmtop/internal/monitor"
)

// JSON writes a snapshot as one line.
func JSON(w io.Writer, s monitor.Snapshot) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(s)
}

// Lines writes each of a list as a line of JSON.
func Lines[T any](w io.Writer, list []T) error {
	buffered := bufio.NewWriter(w)
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	for i := range list {
		if err := encoder.Encode(&list[i]); err != nil {
			return err
		}
	}
	return buffered.Flush()
}
