package collect

import (
	"context"
	"errors"

	"llmtop/internal/collect/logbook"
)

// visit gives the server with this key to look, between two rounds, when its location and its log hold still.
func (c *Collector) visit(ctx context.Context, key string, look func(*server)) {
	done := make(chan struct{})
	task := func() {
		defer close(done)
		for _, s := range c.servers {
			if s.key == key {
				look(s)
			}
		}
	}
	select {
	case c.pace.visits <- task:
		<-done
	case <-c.pace.ended:
	case <-ctx.Done():
	}
}

// MainPID is that of a server's own process; zero if unknown.
func (c *Collector) MainPID(ctx context.Context, key string) (pid int) {
	c.visit(ctx, key, func(s *server) {
		if main := s.location.Main; main != nil {
			pid = main.PID
		}
	})
	return pid
}

// LogTail returns the last lines of a server's log that hold no prompt and no secret.
func (c *Collector) LogTail(ctx context.Context, key string) (lines []string, err error) {
	var book *logbook.Book
	c.visit(ctx, key, func(s *server) { book = s.log })
	if book == nil {
		return nil, errors.New("its log cannot be read: send the server's output to a file, or name that file with --log")
	}
	for _, line := range book.Tail() {
		lines = append(lines, line.Text)
	}
	return lines, nil
}
