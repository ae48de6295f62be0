package session

import (
	"context"
	"fmt"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/export/notify"
)

// runOnEvents runs the options' command for each event, until the session ends.
func (s *Session) runOnEvents() error {
	if s.options.OnEvent == nil {
		return nil
	}
	tell := func(err error) { s.warn("--on-event: " + err.Error()) }
	// A hook can fail at every event, so while the screen is open only the last failure is kept, and printed at the end.
	var held error
	report := tell
	if s.options.WarningsFade {
		report = func(err error) { held = err }
	}
	command, err := notify.Start(*s.options.OnEvent, time.Now(), report)
	if err != nil {
		return UsageError{fmt.Errorf("--on-event: %w", err)}
	}
	ctx, cancel := context.WithCancel(context.Background())
	snapshots := s.Subscribe(ctx)
	var feeding crash.Group
	feeding.Go(func() {
		for snapshot := range snapshots {
			command.Add(snapshot)
		}
	})
	s.finishers = append(s.finishers, func() {
		cancel()
		feeding.Wait()
		command.Close()
		if held != nil {
			tell(held)
		}
	})
	return nil
}
