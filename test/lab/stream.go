package lab

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Request asks for a completion.
type Request struct {
	Tokens int
	// Prompt is a short one unless given.
	Prompt string
	Model  string
	// Whole asks for the reply in one piece; its tokens all arrive at its end.
	Whole bool
}

// Prompt returns a text that is n tokens to the lab's models, and another for each seed.
func Prompt(n int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	words := make([]string, n)
	for i := range words {
		words[i] = string([]rune{'a' + random.Int32N(26), 'a' + random.Int32N(26)})
	}
	return strings.Join(words, " ")
}

// Stream is a reply, with the time at which each token arrived.
type Stream struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error

	mu       sync.Mutex
	arrivals []time.Time
}

// Generate sends a request and returns at once. It is cancelled when the test ends.
func (c *Client) Generate(t testing.TB, r Request) *Stream {
	ctx, cancel := context.WithCancel(t.Context())
	s := &Stream{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		defer cancel()
		s.err = s.read(ctx, c, r)
	}()
	return s
}

func (c *Client) encode(r Request) (path string, body []byte, err error) {
	type options struct {
		Tokens int `json:"num_predict"`
	}
	request := struct {
		Model   string  `json:"model,omitempty"`
		Prompt  string  `json:"prompt"`
		Stream  bool    `json:"stream"`
		Tokens  int     `json:"n_predict,omitempty"`
		Raw     bool    `json:"raw,omitempty"`
		Options options `json:"options,omitzero"`
	}{Model: cmp.Or(r.Model, c.Model), Prompt: cmp.Or(r.Prompt, Prompt(4, 0)), Stream: !r.Whole}
	if c.Ollama {
		path, request.Raw, request.Options.Tokens = "/api/generate", true, r.Tokens
	} else {
		path, request.Tokens = "/completion", r.Tokens
	}
	body, err = json.Marshal(request)
	return path, body, err
}

// piece is a line of either server's reply.
type piece struct {
	Content   string          `json:"content"`
	Stop      bool            `json:"stop"`
	Predicted int             `json:"tokens_predicted"`
	Response  string          `json:"response"`
	Done      bool            `json:"done"`
	Evaluated int             `json:"eval_count"`
	Error     json.RawMessage `json:"error"`
}

func (s *Stream) read(ctx context.Context, c *Client, r Request) error {
	path, body, err := c.encode(r)
	if err != nil {
		return err
	}
	resp, err := c.Do(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s: %s", resp.Status, text)
	}
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("data: "))
		// New builds send a comment, which starts with a colon, to keep a slow reply's connection open.
		if len(line) == 0 || line[0] == ':' {
			continue
		}
		var p piece
		if json.Unmarshal(line, &p) != nil || p.Error != nil {
			return fmt.Errorf("the server sent %s", line)
		}
		if r.Whole {
			s.arrive(p.Predicted + p.Evaluated)
		} else if p.Content+p.Response != "" {
			s.arrive(1) // each of the model's tokens is whole text, so none is held back
		}
		if p.Stop || p.Done {
			return nil
		}
	}
	return cmp.Or(lines.Err(), errors.New("the reply broke off"))
}

func (s *Stream) arrive(tokens int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrivals = append(s.arrivals, slices.Repeat([]time.Time{time.Now()}, tokens)...)
}

// Arrivals has the time of each token so far.
func (s *Stream) Arrivals() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.arrivals)
}

// Count is the number of tokens so far.
func (s *Stream) Count() int { return len(s.Arrivals()) }

// CountAt is the number of tokens that had arrived by then.
func (s *Stream) CountAt(then time.Time) int {
	n, _ := slices.BinarySearchFunc(s.Arrivals(), then, time.Time.Compare)
	return n
}

// Ended reports whether the reply is over, for any reason.
func (s *Stream) Ended() bool { return closed(s.done) }

// Err waits for the reply's end, and returns why it failed, if it did.
func (s *Stream) Err(t testing.TB) error {
	t.Helper()
	select {
	case <-s.done:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for a reply's end, after %d tokens", s.Count())
	}
	return s.err
}

// Wait waits for the reply's end, which must be a good one, and returns its tokens.
func (s *Stream) Wait(t testing.TB) int {
	t.Helper()
	Check(t, s.Err(t))
	return s.Count()
}

// WaitFor waits until that many tokens have arrived.
func (s *Stream) WaitFor(t testing.TB, tokens int) {
	t.Helper()
	Until(t, fmt.Sprintf("%d tokens", tokens), func() bool { return s.Count() >= tokens || s.Ended() })
	if s.Count() < tokens {
		t.Fatalf("the reply ended after %d tokens, short of %d: %v", s.Count(), tokens, s.err)
	}
}

// Cancel closes the connection, as a client that gives up does.
func (s *Stream) Cancel() {
	s.cancel()
	<-s.done
}
