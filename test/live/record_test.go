package live

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"llmtop/test/lab"
)

var rerecord = flag.Bool("record", false, "record the real servers' replies into testdata before replaying them")

// pace is llmtop's default interval.
const pace = 1250 * time.Millisecond

// replies are streams that run together.
type replies []*lab.Stream

// round is what a server said in one round, and what its clients had counted by then.
type round struct {
	Scene string        `json:"scene"`
	At    time.Duration `json:"at"`
	// Received is the clients' tokens since the recording began.
	Received int `json:"received"`
	// Streams are the replies that had begun and not ended.
	Streams int `json:"streams"`
	// Replies are by path. One that is left out is as in the round before.
	Replies map[string]reply `json:"replies"`
}

type reply struct {
	Status int               `json:"status"`
	Header map[string]string `json:"header"`
	Body   string            `json:"body"`
}

func recordingPath(r lab.Release) string { return filepath.Join("testdata", string(r)+".json.gz") }

// recorder polls a server at llmtop's pace while a scene plays.
type recorder struct {
	t      *testing.T
	server *lab.Server
	began  time.Time
	rounds []round
	last   map[string]reply

	mu      sync.Mutex
	streams replies
}

func (r *recorder) generate(request lab.Request) *lab.Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams = append(r.streams, r.server.Generate(r.t, request))
	return r.streams[len(r.streams)-1]
}

// scene records until a round after play has returned.
func (r *recorder) scene(name string, play func()) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for last := false; !last; {
			select {
			case <-stop:
				last = true
			default:
			}
			time.Sleep(pace)
			r.poll(name)
		}
	}()
	defer func() {
		close(stop)
		<-stopped
	}()
	play()
}

var tempFolder = regexp.MustCompile(`/tmp/llmtop-\d+`)

func (r *recorder) poll(scene string) {
	paths := []string{"/props", "/v1/models", "/api/version", "/api/tags", "/api/ps", "/api/show", "/metrics", "/slots"}
	now := round{Scene: scene, Replies: map[string]reply{}}
	for _, path := range paths {
		got, err := r.fetch(path)
		if err != nil {
			r.t.Error(err)
			return
		}
		got.Body = tempFolder.ReplaceAllString(strings.ReplaceAll(got.Body, lab.Dir(r.t), "/lab"), "/home/ollama")
		if got.Body != r.last[path].Body {
			now.Replies[path], r.last[path] = got, got
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now.At = time.Since(r.began)
	for _, stream := range r.streams {
		now.Received += stream.Count()
		if stream.Count() > 0 && !stream.Ended() {
			now.Streams++
		}
	}
	r.rounds = append(r.rounds, now)
}

func (r *recorder) fetch(path string) (reply, error) {
	method, body := http.MethodGet, ""
	if path == "/api/show" {
		method, body = http.MethodPost, `{"model":"lab"}`
	}
	resp, err := r.server.Do(r.t.Context(), method, path, []byte(body))
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	got := reply{Status: resp.StatusCode, Header: map[string]string{}}
	for _, name := range []string{"Content-Type", "Process-Start-Time-Unix"} {
		if v := resp.Header.Get(name); v != "" {
			got.Header[name] = v
		}
	}
	text, err := io.ReadAll(resp.Body)
	got.Body = string(text)
	return got, err
}

// record plays every scene on a real server, and saves what it said.
func record(t *testing.T, release lab.Release) {
	r := &recorder{t: t, server: startLoaded(t, release, brisk, 0, "-b", "64"), last: map[string]reply{}}
	r.began = time.Now()
	r.scene("idle", func() { time.Sleep(time.Second) })
	if !release.IsOllama() {
		playLlama(t, r)
	}

	lab.Check(t, os.MkdirAll("testdata", 0o755))
	f, err := os.Create(recordingPath(release))
	lab.Check(t, err)
	packed := gzip.NewWriter(f)
	lab.Check(t, errors.Join(json.NewEncoder(packed).Encode(r.rounds), packed.Close(), f.Close()))
}

// mixedReply is the most tokens of the short replies that run beside a long one.
const mixedReply = 5

func playLlama(t *testing.T, r *recorder) {
	r.scene("one", func() { r.generate(lab.Request{Tokens: 600}).Wait(t) })
	r.scene("four", func() {
		var all replies
		for seed := range uint64(4) {
			all = append(all, r.generate(lab.Request{Tokens: 250, Prompt: lab.Prompt(4, seed+1)}))
		}
		for _, stream := range all {
			stream.Wait(t)
		}
	})
	r.scene("mix", func() {
		long := r.generate(lab.Request{Tokens: 150})
		for i := 0; !long.Ended(); i++ {
			r.generate(lab.Request{Tokens: 1 + i%mixedReply, Prompt: lab.Prompt(3, uint64(i)), Whole: i%2 == 0}).Wait(t)
		}
	})
	// Each slot now shows an old count while it works through a new prompt.
	r.scene("reused", func() { r.generate(lab.Request{Tokens: 50, Prompt: lab.Prompt(1200, 9)}).Wait(t) })
	r.scene("cancelled", func() {
		stream := r.generate(lab.Request{Tokens: endless})
		stream.WaitFor(t, 300)
		stream.Cancel()
	})
}
