package usage_test

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
	"llmtop/test/lab"
)

var manyRequests = flag.Int("requests", 1_000_000, "how many requests BenchmarkUsageOfAMillion records")

// fill records the log of a server that has 50 requests a second until now, and returns the tokens that it generated.
func fill(b *testing.B, dir string, requests int) (generated int64) {
	const perRound = 50
	random := rand.New(rand.NewPCG(1, 1))
	w := history.OpenStore(dir, history.DefaultLimits, nil)
	rounds := requests / perRound
	began := time.Now().Add(-time.Duration(rounds+5) * time.Second)
	for round := range rounds + 3 {
		add := func(server string, s sample.Sample) {
			s.Host, s.Server, s.Mono = "box", server, time.Duration(round)*time.Second
			s.Time = began.Add(s.Mono)
			w.Add(s)
		}
		if round == 0 {
			add("", sample.Sample{Start: &sample.Start{Interval: time.Second}})
			add("8080", sample.Sample{Found: &sample.Found{Name: "server", Instance: "1"}})
			add("8080", sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: "m", Health: sample.Ready, Metered: true}}}})
		}
		var log sample.Log
		for i := 0; i < perRound && round >= 1 && round <= rounds; i++ {
			task, ago := int64(round*perRound+i), int64(perRound-i)*20-1
			cached, computed, reply := random.Int64N(900), 1+random.Int64N(900), 2+random.Int64N(300)
			generated += reply
			log.Facts = append(log.Facts,
				sample.LogFact{Kind: sample.LogBegan, Task: task, AgoMs: ago},
				sample.LogFact{Kind: sample.LogPromptTimed, Task: task, AgoMs: ago - 18, Tokens: computed, Ms: float64(100+random.IntN(800)) / 100},
				sample.LogFact{Kind: sample.LogDecodeTimed, Task: task, AgoMs: ago - 18, Tokens: reply, Ms: float64(100+random.IntN(800)) / 100},
				sample.LogFact{Kind: sample.LogReleased, Task: task, AgoMs: ago - 18, Tokens: cached + computed + reply - 1})
		}
		add("8080", sample.Sample{Log: &log})
		add("", sample.Sample{Tick: &sample.Tick{}})
	}
	lab.Check(b, w.Close())
	return generated
}

// BenchmarkUsageOfAMillion times the whole command, whose target is 2 s. Its first run makes
// the caches, which the llmtop that records would have made as it went.
func BenchmarkUsageOfAMillion(b *testing.B) {
	u := lab.NewUser(b)
	generated := fill(b, filepath.Join(u.StateDir, "history"), *manyRequests)
	sum := func() (wall, cpu time.Duration) {
		began := time.Now()
		cmd := u.Command(b, "usage", "--json", "--since", "all")
		out, err := cmd.Output()
		lab.Check(b, err)
		lines := linesOf[usage.Line](b, string(out))
		if len(lines) != 1 || lab.JSON(lines[0].Requests) != strconv.Itoa(*manyRequests) || *lines[0].GenTokens != generated {
			b.Fatalf("%d requests made %d tokens, and usage says %s", *manyRequests, generated, out)
		}
		return time.Since(began), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	_, uncached := sum()
	var wall, cpu time.Duration
	for b.Loop() {
		wall, cpu = sum()
	}
	b.ReportMetric(wall.Seconds(), "s")
	b.ReportMetric(cpu.Seconds(), "cpu-s")
	b.ReportMetric(uncached.Seconds(), "cpu-s-uncached")
}
