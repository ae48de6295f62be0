package logbook

import (
	"llmtop/internal/engines"
	"llmtop/internal/probe/logs"
)

// mender joins the pieces of a worker's line that its server interrupted with lines of its own.
type mender struct {
	// start is what came before the interruption.
	start string
}

// mend returns the whole line that ends with this text.
func (m *mender) mend(all []engines.Engine, text string) string {
	for _, engine := range all {
		relay, relays := engine.(engines.LogRelay)
		if !relays {
			continue
		}
		before, own, found := relay.CutOwnLine(text)
		if found {
			room := logs.MaxLine - len(m.start)
			m.start += before[:min(len(before), room)]
			return own
		}
	}
	whole := m.start + text
	m.start = ""
	return whole
}
