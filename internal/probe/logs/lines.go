// Package logs follows logs in files, streams and the journal, in bounded memory and time.
package logs

import "bytes"

// MaxLine is the most bytes kept of a line.
const MaxLine = 2048

// Splitter is a writer that hands on whole lines, cut off at MaxLine.
type Splitter struct {
	Line func(string)
	part []byte
}

func (s *Splitter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		line, after, whole := bytes.Cut(rest, []byte{'\n'})
		if len(s.part) == 0 { // a server that goes on writing to a truncated file leaves a hole before its line
			line = bytes.TrimLeft(line, "\x00")
		}
		s.part = append(s.part, line[:min(len(line), MaxLine-len(s.part))]...)
		if whole {
			s.endLine()
		}
		rest = after
	}
	return len(p), nil
}

// Flush hands on a last line that has no end.
func (s *Splitter) Flush() {
	if len(s.part) > 0 {
		s.endLine()
	}
}

// endLine hands on an empty line too, as it can be the end of one that another writer interrupted.
func (s *Splitter) endLine() {
	s.Line(string(bytes.TrimRight(s.part, "\r")))
	s.part = s.part[:0]
}
