package collect

import (
	"context"

	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// segments counts tokens on a worker's sockets, which carry one TCP segment for
// each. Every request, a health check too, also gets one segment that is no token.
type segments struct {
	connections func() ([]probe.Socket, error)
	instance    string
	// tokens holds each open socket's count, and total those of closed ones too.
	tokens map[uint64]int64
	total  float64
	// advice is how to get a worker that can be asked, and cancels is set once it is needed.
	advice  string
	cancels bool
}

func (s *segments) read(_ context.Context, load float64) sample.Activity {
	sockets, err := s.connections()
	if err != nil {
		return sample.Activity{Problem: err.Error()}
	}
	var streams int64
	tokens := make(map[uint64]int64, len(sockets))
	for _, socket := range sockets {
		before := s.tokens[socket.Cookie]
		now := max(before, int64(socket.SegmentsSent)-int64(socket.SegmentsReceived))
		tokens[socket.Cookie] = now
		if now > before && s.tokens != nil {
			streams++
		}
		s.total += float64(now - before)
	}
	if streams == 0 && load > workingLoad && s.tokens != nil { // at work on a prompt
		streams = 1
	}
	a := sample.Activity{Instance: s.instance, Generated: new(s.total), Estimated: true}
	if s.tokens != nil { // one count cannot tell a running reply from an old one
		a.Running = &streams
	}
	a.Dropped = load > restingLoad && s.dropped(tokens)
	s.cancels = s.cancels || a.Dropped
	if s.cancels {
		a.Notes = []sample.Note{{Code: sample.NoteNoActivity, Message: "Some tokens could not be counted, as happens when a reply is cancelled: " + s.advice + "."}}
	}
	s.tokens = tokens
	return a
}

// dropped reports whether a connection went, with its count, while the worker was at
// work. Its server closes one when a request is cancelled, and on a busy machine now and then at a reply's end.
func (s *segments) dropped(open map[uint64]int64) bool {
	if s.tokens == nil {
		return false
	}
	for cookie := range s.tokens {
		if _, still := open[cookie]; !still {
			return true
		}
	}
	return s.cancels && len(s.tokens) == 0 && len(open) == 0
}
