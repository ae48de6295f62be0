package engines

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewClient(Endpoint{URL: server.URL})
}

func TestEndlessDocumentIsCutEarlyAndNotAskedForAgainAtOnce(t *testing.T) {
	var asked atomic.Int64
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		ones := strings.Repeat("1,", 1<<12)
		for _, err := fmt.Fprint(w, "["); err == nil; {
			_, err = fmt.Fprint(w, ones)
		}
	})
	for range 3 {
		if _, err := Get[[]int](t.Context(), c, "/props"); err == nil || c.Explain(err) != "/props sends more than 4 MiB" {
			t.Fatal(err)
		}
	}
	if n := asked.Load(); n != 1 {
		t.Errorf("it was asked %d times", n)
	}
}

func TestWrongPortOrPathIsExplained(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"check the path": http.NotFound,
		"not in HTTP": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "SSH-2.0-OpenSSH_9.2\r\n")
		},
	} {
		c := clientOf(t, handler)
		if _, err := Get[struct{}](t.Context(), c, "/props"); err == nil || !strings.Contains(c.Explain(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
