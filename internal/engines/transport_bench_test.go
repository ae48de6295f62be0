package engines

import (
	"context"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/smallruntime"
	"llmtop/test/lab"
)

// BenchmarkTransport is the case for having our own: the CPU time of a poll of a real server, beside net/http's.
func BenchmarkTransport(b *testing.B) {
	server := lab.StartLlama(b, lab.Options{Args: []string{"--metrics"}})
	smallruntime.Begin()
	ours, standard := NewClient(Endpoint{URL: server.URL}), NewClient(Endpoint{URL: server.URL})
	general := standard.http.Transport.(*transport).general
	general.DisableKeepAlives, general.IdleConnTimeout = false, keepFor
	standard.http.Transport = general

	cpuTime := func() time.Duration {
		var usage syscall.Rusage
		lab.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	get := func(ctx context.Context, c *Client, path string) {
		lab.Check(b, c.Read(ctx, http.MethodGet, path, nil, func(body io.Reader, _ http.Header) error {
			_, err := io.Copy(io.Discard, body)
			return err
		}))
	}
	poll := func(c *Client) time.Duration {
		before := cpuTime()
		get(More(b.Context()), c, "/props")
		get(More(b.Context()), c, "/metrics")
		get(b.Context(), c, "/slots")
		return cpuTime() - before
	}
	var oursTook, standardTook time.Duration
	for b.Loop() {
		oursTook += poll(ours)
		standardTook += poll(standard)
	}
	b.ReportMetric(float64(oursTook.Microseconds())/float64(b.N), "cpu-us/poll")
	b.ReportMetric(float64(oursTook)/float64(standardTook), "x-net/http")
}
