package logbook

import (
	"llmtop/internal/engines"
	"llmtop/internal/probe/logs"
)

// A line this long can have been cut off. A container's time stamp takes up some of logs.MaxLine.
const longLine = logs.MaxLine - 64

// mender reads a log in which a server's own lines can land inside its worker's. Only the start of a line
// shows that it holds no prompt, so a text that may have begun elsewhere gives its figures and no words.
type mender struct {
	// open is set while the worker's next text can be the rest of a line. start is that line so far.
	open  bool
	start string
}

// read calls keep for each known line that ends with this text.
func (m *mender) read(all []engines.Engine, text string, keep func(engines.LogLine)) {
	read := func(text string, whole bool) {
		line, known := engines.ReadLog(all, text)
		switch {
		case known && whole:
			keep(line)
		case known:
			keep(figuresOf(line))
		}
	}
	before, own, isOwn := cutOwnLine(all, text)
	switch {
	case len(text) >= longLine && (!isOwn || before != ""):
		// The part that was cut off can hide an interruption.
		read(text, !m.open)
		*m = mender{open: true}
	case isOwn:
		m.start += before[:min(len(before), longLine-len(m.start))]
		m.open = m.open || before != ""
		read(own, before == "")
	case !m.open:
		read(text, true)
	default:
		alone, known := engines.ReadLog(all, text)
		standsAlone := known && !alone.Continues
		if standsAlone { // the rest was only a line's end, which the journal drops, or its writer died
			read(m.start, false)
			m.start = ""
		}
		read(m.start+text, false)
		*m = mender{}
	}
}

func cutOwnLine(all []engines.Engine, text string) (before, own string, found bool) {
	for _, engine := range all {
		relay, relays := engine.(engines.LogRelay)
		if !relays {
			continue
		}
		before, own, found = relay.CutOwnLine(text)
		if found {
			break
		}
	}
	return before, own, found
}

// figuresOf leaves out a line's text, and the kinds of line that would have some of it shown.
func figuresOf(line engines.LogLine) engines.LogLine {
	figures := engines.LogLine{Fact: line.Fact, Heading: line.Heading, Continues: line.Continues, Uptime: line.Uptime}
	if line.Kind == engines.LogLoaded {
		figures.Kind = line.Kind
	}
	return figures
}
