package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/pause"
	"llmtop/internal/text"
)

// runaway is the slack for a server that does not count thinking toward a reply's cap.
const runaway = 16384

// outcome is what came of a request.
type outcome struct {
	record record.Request
	// text is as much of the reply as the request asked to keep.
	text string
	// err is the error that the record tells of.
	err error
}

// send streams one request.
func (s *subject) send(ctx context.Context, r engines.Request) outcome {
	s.setTerms(&r)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	started := time.Now()
	// Resetting a timer for each token would cost more than reading the token.
	var heard atomic.Int64
	crash.Go(func() {
		timeout := s.server.timeout
		var quiet time.Duration
		for quiet < timeout {
			waited := pause.For(ctx, timeout-quiet)
			if !waited {
				return
			}
			quiet = time.Since(started) - time.Duration(heard.Load())
		}
		cancel(fmt.Errorf("stalled: no token for %s, the --timeout", timeout))
	})
	var seen arrivals
	reply, err := s.server.driver.Stream(ctx, r, func() {
		seen.add(time.Since(started))
		if int64(seen.pieces) == 4*r.MaxTokens+runaway {
			cancel(fmt.Errorf("the reply ran far past the %d tokens asked for", r.MaxTokens))
		}
		heard.Store(int64(seen.last))
		s.out.Progress.tokens.Add(1)
	})
	request := account(started, time.Since(started), seen, reply)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		message := s.explain(err)
		if s.plan.Load.Dataset != nil {
			message = unquoted([]string{message}, r.Messages)[0]
		}
		request.Error = &message
		request.DecodeTokS, request.TPOTMs, request.PromptTokS, request.Buffered = nil, nil, nil, false
	}
	return outcome{request, reply.Text, err}
}

// probe sends a request that belongs to no step, and counts its tokens as the warm-up's.
func (s *subject) probe(ctx context.Context, r engines.Request) record.Request {
	request := s.send(ctx, r).record
	s.warmUpTokens.PromptTokens += maybe.Value(request.PromptTokens) - maybe.Value(request.CachedTokens)
	s.warmUpTokens.GenTokens += maybe.Value(request.GenTokens)
	return request
}

// setTerms keeps the model loaded as it was, and for long enough to reach the next request.
func (s *subject) setTerms(r *engines.Request) {
	r.Model = s.model
	if !s.server.lease.tunes() {
		return
	}
	r.Context, r.Expires = s.context, time.Now().Add(5*time.Minute)
	was := s.server.lease.found(s.model)
	if was == nil {
		return
	}
	r.Options = s.options
	if time.Until(was.Expires) > time.Minute {
		r.Expires = was.Expires
	}
}

func (s *subject) explain(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return "the server closed the connection without a reply"
	}
	return s.server.target.Client.Explain(err)
}

// startOf is the first characters of a reply, as they are saved.
func startOf(reply string, characters int) string {
	text := []rune(text.Clean(reply))
	return string(text[:min(len(text), characters)])
}
