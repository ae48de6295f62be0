// Package export writes snapshots for programs and for plain terminals.
package export

import (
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
