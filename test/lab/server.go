package lab

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Options say how to start a server. The zero value will do.
type Options struct {
	// Release is Llama9222 or Ollama24 unless given.
	Release Release
	// Model is llama-server's, Tiny unless given. NoModel leaves -m out, as a router needs.
	Model   Model
	NoModel bool
	// Args follow llama-server's "-m MODEL --port PORT -t 1", so they win. The
	// server's URL and key follow --host X.sock, --api-prefix, --ssl-cert-file and --api-key.
	Args []string
	Env  []string
	// Port is a free one unless given.
	Port int
	UID  int
	// NoLog keeps its log from llmtop.
	NoLog bool
	// NoWait returns before the server is ready.
	NoWait bool
}

// Server is a running llama-server or Ollama.
type Server struct {
	*Process
	*Client
	Release Release
	Port    int
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Check(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	n, err := strconv.Atoi(port)
	Check(t, err)
	return n
}

// StartLlama starts a llama-server, with one thread, and waits until it is ready.
func StartLlama(t testing.TB, o Options) *Server {
	t.Helper()
	s := &Server{Release: cmp.Or(o.Release, Llama9222), Port: cmp.Or(o.Port, FreePort(t))}
	args := []string{s.Release.Path(t)}
	if !o.NoModel {
		args = append(args, "-m", cmp.Or(o.Model, Tiny).Path(t))
	}
	args = append(append(args, "--port", strconv.Itoa(s.Port), "-t", "1"), o.Args...)

	url := fmt.Sprintf("http://127.0.0.1:%d%s", s.Port, flagValue(args, "--api-prefix"))
	if flagValue(args, "--ssl-cert-file") != "" {
		url = strings.Replace(url, "http", "https", 1)
	}
	if host := flagValue(args, "--host"); strings.HasSuffix(host, ".sock") {
		url = "unix://" + host
	}
	s.Client = &Client{URL: url, Key: flagValue(args, "--api-key")}
	s.launch(t, args, o)
	if !o.NoWait && !o.NoLog {
		// A thread of its own writes the log, and can be behind.
		Until(t, "the log of its start", func() bool { return strings.Contains(s.Log(), "listening on") })
	}
	return s
}

// StartOllama starts an Ollama that has no models, and waits until it answers.
func StartOllama(t testing.TB, o Options) *Server {
	t.Helper()
	s := &Server{Release: cmp.Or(o.Release, Ollama24), Port: cmp.Or(o.Port, FreePort(t))}
	s.Client = &Client{URL: fmt.Sprintf("http://127.0.0.1:%d", s.Port), Ollama: true}
	o.Env = append([]string{"OLLAMA_HOST=" + s.URL, "OLLAMA_NO_CLOUD=1"}, o.Env...)
	s.launch(t, []string{s.Release.Path(t), "serve"}, o)
	return s
}

func (s *Server) launch(t testing.TB, args []string, o Options) {
	t.Helper()
	// As in a standard install, other users cannot read Ollama's blobs.
	home := TempDir(t, o.UID)
	Check(t, os.Chmod(home, 0o700))
	s.Process = Start(t, Command{Args: args, Env: append([]string{"HOME=" + home}, o.Env...), UID: o.UID, Piped: o.NoLog, Nice: true})
	if !o.NoWait {
		s.WaitReady(t)
	}
}

func flagValue(args []string, flag string) (value string) {
	for i, arg := range args[:len(args)-1] {
		if arg == flag {
			value = args[i+1]
		}
	}
	return value
}

// WaitReady waits until the server takes requests.
func (s *Server) WaitReady(t testing.TB) {
	t.Helper()
	path := "/health"
	if s.Ollama {
		path = "/api/version"
	}
	Until(t, string(s.Release)+" to be ready", func() bool {
		if !s.Running() {
			t.Fatalf("%s ended", s.Release)
		}
		status, _ := s.Get(t, path)
		return status == http.StatusOK
	})
}

// Restart kills the server if it runs, starts it on the same port, and waits until it is ready.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	s.start(t)
	s.WaitReady(t)
}

// Create gives an Ollama a model that runs on one thread, and makes it the one
// that requests name by default. Parameters are a Modelfile's, such as "num_ctx 8192".
func (s *Server) Create(t testing.TB, name string, model Model, parameters ...string) {
	t.Helper()
	text := strings.Join(append([]string{"FROM " + model.Path(t), "num_thread 1"}, parameters...), "\nPARAMETER ") + "\n"
	dir := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(dir, "Modelfile"), []byte(text), 0o600))
	cmd := exec.CommandContext(t.Context(), s.Release.Path(t), "create", name)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "OLLAMA_HOST=" + s.URL}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("ollama create %s: %v\n%q", name, err, out)
	}
	s.Model = name
}

// Client makes requests to a server. It shares no code with llmtop's, so that
// what it counts is an independent measure.
type Client struct {
	// URL is the base, as llmtop takes it for a target.
	URL    string
	Key    string
	Ollama bool
	// Model is the one that requests name by default.
	Model string
}

// Get returns a reply's status and body; the status is zero if none came.
func (c *Client) Get(t testing.TB, path string) (int, string) {
	return c.fetch(t, http.MethodGet, path, "")
}

// Post is Get for a request with a JSON body.
func (c *Client) Post(t testing.TB, path, body string) (int, string) {
	return c.fetch(t, http.MethodPost, path, body)
}

func (c *Client) fetch(t testing.TB, method, path, body string) (int, string) {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	resp, err := c.Do(ctx, method, path, []byte(body))
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(text)
}

// Do sends a request on a connection of its own.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	base := c.URL
	if socket, ok := strings.CutPrefix(base, "unix://"); ok {
		base = "http://localhost"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.Key)
	}
	return transport.RoundTrip(req)
}
