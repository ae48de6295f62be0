package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// arrivals are the times of a reply's pieces, from when it was asked for.
type arrivals struct {
	pieces      int
	first, last time.Duration
}

// runaway is the slack for a server that does not count thinking toward a reply's cap.
const runaway = 16384

func (s *subject) timeout() time.Duration { return cmp.Or(s.plan.Timeout, DefaultTimeout) }

// send streams one request, and returns its record with the error that the record holds.
func (s *subject) send(ctx context.Context, r engines.Request) (record.Request, error) {
	r.Model = s.model
	r.Context, r.Expires = s.terms()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	started := time.Now()
	// Resetting a timer for each token would cost more than reading the token.
	var heard atomic.Int64
	go func() {
		defer crash.Guard()
		for quiet := time.Duration(0); quiet < s.timeout(); quiet = time.Since(started) - time.Duration(heard.Load()) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(s.timeout() - quiet):
			}
		}
		cancel(fmt.Errorf("stalled: no token for %s, the --timeout", s.timeout()))
	}()
	var seen arrivals
	reply, err := s.driver.Stream(ctx, r, func() {
		seen.last = time.Since(started)
		if seen.pieces++; seen.pieces == 1 {
			seen.first = seen.last
		}
		if int64(seen.pieces) == 4*r.MaxTokens+runaway {
			cancel(fmt.Errorf("the reply ran far past the %d tokens asked for", r.MaxTokens))
		}
		heard.Store(int64(seen.last))
		s.tokens.Add(1)
	})
	request := account(started, time.Since(started), seen, reply)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if request.Error = new(s.explain(err)); s.plan.Load.Dataset != nil {
			request.Error = &unquoted([]string{*request.Error}, r.Messages)[0]
		}
		request.DecodeTokS, request.TPOTMs, request.PromptTokS = nil, nil, nil
	}
	if text := []rune(sample.Clean(reply.Text)); r.Keep > 0 {
		request.Reply = string(text[:min(len(text), r.Keep)])
	}
	return request, err
}

func (s *subject) explain(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return "the server closed the connection without a reply"
	}
	return s.target.Client.Explain(err)
}

// account puts the client's clock and the server's counts together.
func account(started time.Time, total time.Duration, seen arrivals, reply engines.Reply) record.Request {
	r := record.Request{
		Started: started.UTC().Truncate(time.Millisecond), TotalMs: milliseconds(total), LoadMs: positive(reply.LoadMs),
		PromptTokens: counted(reply.PromptTokens), CachedTokens: counted(reply.CachedTokens), GenTokens: counted(reply.GenTokens),
		Server: record.Timings{PromptMs: positive(reply.PromptMs), DecodeMs: positive(reply.DecodeMs)},
	}
	if reply.Finish != "" {
		r.Finish = new(sample.Clean(reply.Finish))
	}
	if seen.pieces > 0 {
		r.TTFTMs = milliseconds(seen.first)
	}
	if after := float64(maybe.Value(r.GenTokens) - 1); after > 0 {
		if r.Server.DecodeMs != nil {
			r.Server.DecodeTokS = positive(reply.DecodeTokS)
		}
		// The token that ends a reply is counted, but has no text.
		if reply.Finish == "stop" && maybe.Value(r.GenTokens) > int64(seen.pieces) {
			seen.last = max(seen.last, reply.Ended.Sub(started))
		}
		if seen.pieces > 1 {
			r.DecodeTokS = summary.Ratio(after, (seen.last - seen.first).Seconds())
			r.TPOTMs = summary.Ratio(maybe.Value(milliseconds(seen.last-seen.first)), after)
		}
	}
	// The wait for a first token includes the queue, so it stands in only where the server times nothing.
	promptMs := r.Server.PromptMs
	if reply.PromptMs == nil && reply.DecodeMs == nil && reply.LoadMs == nil {
		promptMs = r.TTFTMs
	}
	r.PromptTokS = summary.Ratio(1000*float64(maybe.Value(r.PromptTokens)-maybe.Value(r.CachedTokens)), maybe.Value(promptMs))
	return r
}

func milliseconds(d time.Duration) *float64 { return positive(new(float64(d.Microseconds()) / 1000)) }

// positive drops a duration or a rate that is zero, or that no clock could give.
func positive(n *float64) *float64 {
	if n == nil || *n < 1e-3 || *n > 1e12 {
		return nil
	}
	return n
}

// counted drops a count that no server could mean.
func counted(n *int64) *int64 {
	if n == nil || *n < 0 || *n > 1<<32 {
		return nil
	}
	return n
}
