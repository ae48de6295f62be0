package collect

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// sendLogs sends what each server's log has told since the last round. It runs after the
// polls, so that the log has the last word on a request that they saw.
func (c *Collector) sendLogs(servers []*server) {
	shelf := c.witnesses.shelf
	books := make([]*logbook.Book, len(servers))
	readers := make(map[*logbook.Book]int, len(servers))
	for i, s := range servers {
		books[i] = s.requestLog(shelf, len(servers) == 1)
		readers[books[i]]++
	}
	shelf.Read()
	for i, s := range servers {
		// A log that two servers write to does not say whose a line is.
		if books[i] == nil || readers[books[i]] > 1 {
			s.book.Store(nil)
			continue
		}
		s.book.Store(books[i])
		for _, log := range books[i].Facts(c.began, time.Now()) {
			c.tell(s, sample.Sample{Log: &log})
		}
	}
}

// requestLog is the log that tells of a server's requests, or nil.
func (s *server) requestLog(shelf *logbook.Shelf, alone bool) *logbook.Book {
	main := s.location.Main
	if s.log == nil && main != nil && main.Launch.LogFile != "" && s.location.ContainerID == "" {
		path := main.Launch.LogFile
		if !filepath.IsAbs(path) {
			path = filepath.Join(probe.Dir(main.PID), path)
		}
		if filepath.IsAbs(path) {
			s.log = shelf.File(path)
		}
	}
	// A log that was named, and is no process's output, can only be that of the one server.
	if named := shelf.Named(); alone && len(named) == 1 && !slices.Contains(named, s.log) {
		return named[0]
	}
	return s.log
}

// lacksFlags reports whether a model's runner is at work, and its command line tells nothing or is out of sight.
func lacksFlags(m sample.Model) bool {
	return m.Health == sample.Ready && m.File != "" && (m.Settings == nil || len(m.Settings.Flags) == 0)
}

// showLoggedFlags sends the status again if the log has told of a runner since. An idle server is not asked for one.
func (p *poller) showLoggedFlags(ctx context.Context) {
	status := p.described
	if status.Health == sample.Ready && status.Several && slices.ContainsFunc(status.Models, lacksFlags) {
		p.publish(ctx, status)
	}
}

// withLoggedFlags gives each model that lacks flags those of its last load in the log.
func (p *poller) withLoggedFlags(status sample.Status) sample.Status {
	book := p.server.book.Load()
	if book == nil || !status.Several {
		return status
	}
	status.Models = slices.Clone(status.Models)
	for i, m := range status.Models {
		if !lacksFlags(m) {
			continue
		}
		load := book.LastLoadOf(m.File)
		sameRunner := m.Port == 0 || load.WorkerPort == 0 || m.Port == load.WorkerPort
		if sameRunner && !load.Done.IsZero() {
			status.Models[i].LoggedFlags = load.Flags
		}
	}
	return status
}
