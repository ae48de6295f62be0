package engines

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// counted is a server that answers with its path, and counts its connections.
type counted struct {
	*httptest.Server
	opened, closed atomic.Int64
}

func serveCounted(t *testing.T, start func(*httptest.Server)) *counted {
	s := &counted{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%q", r.URL.Path)
		if r.URL.Path == "/long" {
			fmt.Fprint(w, strings.Repeat(" ", 1<<16))
		}
	}))}
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.opened.Add(1)
		case http.StateClosed:
			s.closed.Add(1)
		default:
		}
	}
	start(s.Server)
	t.Cleanup(s.Close)
	return s
}

func (s *counted) awaitAllClosed(t *testing.T) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.closed.Load() != s.opened.Load(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a connection stays open")
		}
	}
}

func expectEcho(ctx context.Context, t *testing.T, c *Client, path string) {
	t.Helper()
	if got, err := Get[string](ctx, c, path); err != nil || got != path {
		t.Fatalf("%s: got %q, %v", path, got, err)
	}
}

func TestAPollTakesOneConnectionAndLeavesNone(t *testing.T) {
	for _, start := range []func(*httptest.Server){(*httptest.Server).Start, (*httptest.Server).StartTLS} {
		s := serveCounted(t, start)
		c := NewClient(Endpoint{URL: s.URL, Insecure: true})
		const polls = 20
		for range polls {
			expectEcho(More(t.Context()), t, c, "/props")
			expectEcho(More(t.Context()), t, c, "/metrics")
			expectEcho(t.Context(), t, c, "/slots")
		}
		// A machine that stalls lets a kept connection run out.
		if n := s.opened.Load(); n < polls || n > polls*3/2 {
			t.Errorf("%d connections for %d polls", n, polls)
		}
		expectEcho(More(t.Context()), t, c, "/nothing-follows")
		s.awaitAllClosed(t)
	}
}

func TestAKeptConnectionNeverSpoilsTheNextReply(t *testing.T) {
	s := serveCounted(t, (*httptest.Server).Start)
	c := NewClient(Endpoint{URL: s.URL})
	expectEcho(More(t.Context()), t, c, "/long")
	expectEcho(More(t.Context()), t, c, "/after-one-left-unread")
	s.CloseClientConnections()
	ctx, cancel := context.WithCancel(More(t.Context()))
	expectEcho(ctx, t, c, "/after-the-server-hung-up")
	cancel()
	expectEcho(t.Context(), t, c, "/after-a-cancel")
	s.awaitAllClosed(t)
}

func TestOddRepliesAreExplained(t *testing.T) {
	for _, test := range []struct {
		sent, want string
		hangs      bool
	}{
		{sent: "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"},
		{sent: "HTTP/1.0 200 OK\r\n\r\n{}"},
		{sent: "", want: "closes the connection without a reply"},
		{sent: "HTTP/1.1 200 OK\r\n" + strings.Repeat("A: b\r\n", 20_000), want: "more than 64 KiB of headers"},
		{sent: strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 5000), want: "more than 64 KiB of headers"},
		{sent: "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", want: "broken JSON"},
		{sent: "HTTP/1.1 200 OK\r\n", hangs: true, want: "does not answer"},
	} {
		c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			if fmt.Fprint(conn, test.sent); test.hangs {
				_, _ = io.Copy(io.Discard, conn)
			}
		})
		patience := time.Minute
		if test.hangs {
			patience = 50 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		_, err := Get[struct{}](ctx, c, "/props")
		if cancel(); (err == nil) != (test.want == "") || (err != nil && !strings.Contains(c.Explain(err), test.want)) {
			t.Errorf("%.40q: got %v, want %q", test.sent, err, test.want)
		}
	}
}
