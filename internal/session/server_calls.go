package session

import (
	"context"
	"fmt"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

// The calls about one server, named by its key. They go to the hub, on an ssh host by way of its agent.
const (
	callWake    = "wake"
	callLogTail = "log-tail"
)

// Wake has a server asked again at once, where llmtop leaves gaps so that it can fall asleep. It does not block.
func (s *Session) Wake(serverID string) {
	crash.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if _, err := askAbout(ctx, s, hubWake, serverID); err != nil {
			s.warn(err.Error())
		}
	})
}

// LogTail returns the last lines of a server's log that hold no prompt and no secret.
func (s *Session) LogTail(ctx context.Context, serverID string) ([]string, error) {
	return askAbout(ctx, s, hubLogTail, serverID)
}

func askAbout[Result any](ctx context.Context, s *Session, call hubCall[string, Result], serverID string) (result Result, err error) {
	id := sample.ParseServerID(serverID)
	if link := s.Link(id.Host); link != nil {
		return remote.Call[string, nothing, Result](ctx, link, call.name, id.Key, nil)
	}
	if id.Host != s.host || !s.WatchesHere() {
		return result, fmt.Errorf("%s is not watched", serverID)
	}
	return call.ask(ctx, s.local, id.Key)
}

// serverCalls pass on to the hub what the near end of an ssh link asks.
func (s *Session) serverCalls() Calls {
	return Calls{callWake: passOn(s, hubWake), callLogTail: passOn(s, hubLogTail)}
}

func passOn[Result any](s *Session, call hubCall[string, Result]) remote.Handler {
	return remote.Handle(func(ctx context.Context, key string, _ func(nothing)) (Result, error) {
		return call.ask(ctx, s.local, key)
	})
}
