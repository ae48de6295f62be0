package bench

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/child"
	"llmtop/internal/maybe"
)

const (
	pacedStreams = 256
	pacedTokS    = 100
	pacedTokens  = 1000
	pacedEnv     = "LLMTOP_TEST_PACED_SERVER"
)

// TestMain can become the paced server, whose CPU time must not count as the client's.
func TestMain(m *testing.M) {
	if os.Getenv(pacedEnv) == "" {
		os.Exit(m.Run())
	}
	fmt.Println(httptest.NewServer(&scripted{reply: func(s stream) {
		start := time.Now()
		for i := range s.MaxTokens {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / pacedTokS)))
			s.token()
		}
		s.end(s.MaxTokens)
	}}).URL)
	select {}
}

func cpuOf(work func()) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	work()
	return used() - before
}

// BenchmarkManyStreams gives the worst error in any stream's speed, and a whole
// sweep's CPU time as a multiple of a client's that discards the same streams.
func BenchmarkManyStreams(b *testing.B) {
	server := child.Command(b.Context(), os.Args[0])
	server.Env = append(os.Environ(), pacedEnv+"=1")
	out, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = server.Wait() })
	url, _ := bufio.NewReader(out).ReadString('\n')
	url = strings.TrimSpace(url)

	var plain, ours time.Duration
	var worst float64
	for b.Loop() {
		plain += cpuOf(func() { discardStreams(b, url) })
		ours += cpuOf(func() {
			step := sweep(b, Plan{Concurrency: []int64{pacedStreams}, GenTokens: pacedTokens, Repeat: 1}, targetAt(url)).Steps[0]
			for _, r := range step.Requests {
				worst = max(worst, math.Abs(maybe.Value(r.DecodeTokS)/pacedTokS-1))
			}
		})
	}
	b.ReportMetric(100*worst, "%worst-error")
	b.ReportMetric(float64(ours)/float64(plain), "x-plain-cpu")
}

func discardStreams(b *testing.B, url string) {
	body := fmt.Sprintf(`{"messages":[{"content":"a"}],"max_tokens":%d}`, pacedTokens)
	var all sync.WaitGroup
	for range pacedStreams {
		all.Go(func() {
			resp, err := http.Post(url+"/v1/chat/completions", "application/json", strings.NewReader(body)) //nolint:noctx // the plain peer
			if err == nil {
				defer resp.Body.Close()
				_, err = io.Copy(io.Discard, resp.Body)
			}
			if err != nil {
				b.Error(err)
			}
		})
	}
	all.Wait()
}
