package engines

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"llmtop/internal/text"
)

const (
	// MaxReply is the most bytes read of one reply.
	MaxReply = 32 << 20
	// maxDocument is the most for one that Get decodes, which takes many times its size in memory.
	maxDocument = 4 << 20
	// A path whose reply was over the limit is not asked again for this long.
	shunFor = 30 * time.Second
)

// Endpoint is where a server listens, and how to be let in.
type Endpoint struct {
	// URL is the base, with no trailing slash: http, https or unix.
	URL string
	Key string
	// User and Password are for HTTP Basic authentication, as a proxy in front may want.
	User, Password string
	// Insecure skips the check of a TLS certificate.
	Insecure bool
	// Dial replaces the way that connections are made.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client makes requests to one server, and to no other.
type Client struct {
	Endpoint
	base string
	http *http.Client

	mu sync.Mutex
	// tooLargeAt has, for each path whose reply was over the limit, when that last happened.
	tooLargeAt map[string]excess
}

type excess struct {
	at  time.Time
	err error
}

// NewClient returns a client that ignores proxies, and keeps no connection open unless told of More.
func NewClient(e Endpoint) *Client {
	dial := e.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 15 * time.Second, ControlContext: markPoll}).DialContext
	}
	general := &http.Transport{
		DialContext:            dial,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaders,
		TLSClientConfig:        &tls.Config{InsecureSkipVerify: e.Insecure}, //nolint:gosec // the user's choice, or a process of this machine
	}
	base := e.URL
	if path, ok := strings.CutPrefix(e.URL, "unix://"); ok {
		base = "http://localhost"
		general.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, "unix", path) }
	}
	return &Client{Endpoint: e, base: base, tooLargeAt: map[string]excess{}, http: &http.Client{Transport: &transport{general: general}, CheckRedirect: sameOrigin}}
}

func sameOrigin(req *http.Request, via []*http.Request) error {
	first := via[0].URL
	if req.URL.Host != first.Host || req.URL.Scheme != first.Scheme {
		return &ReplyError{"redirects to " + text.Clean(req.URL.Scheme+"://"+req.URL.Host) + ", which is not followed"}
	}
	if len(via) > 3 {
		return &ReplyError{"redirects in a loop"}
	}
	return nil
}

// Do sends a request, with a JSON body unless that is nil. Any status but 200 is
// a *StatusError. The caller closes the reply's body.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	if method == http.MethodGet {
		ctx = asPoll(ctx)
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Close = ctx.Value(moreKey{}) == nil
	req.Header.Set("User-Agent", "llmtop")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	c.authorize(req)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 8<<10))
		basic := strings.HasPrefix(strings.ToLower(resp.Header.Get("WWW-Authenticate")), "basic")
		return nil, &StatusError{Code: resp.StatusCode, Message: c.Scrub(errorMessage(text)), Basic: basic}
	}
	return resp, nil
}

func (e Endpoint) hasLogin() bool { return e.User != "" || e.Password != "" }

func (e Endpoint) authorize(req *http.Request) {
	if e.hasLogin() {
		req.SetBasicAuth(e.User, e.Password)
	}
	switch {
	case e.Key == "":
	case e.hasLogin(): // there is one Authorization header, and llama-server also takes its key from this one
		req.Header.Set("X-Api-Key", e.Key)
	default:
		req.Header.Set("Authorization", "Bearer "+e.Key)
	}
}

// Scrub cleans text from the server, which may echo the key or the password.
func (c *Client) Scrub(raw string) string {
	secrets := []string{c.Key}
	if c.hasLogin() {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(c.User+":"+c.Password)), cmp.Or(c.Password, c.User))
	}
	for _, secret := range secrets {
		if secret != "" {
			raw = strings.ReplaceAll(raw, secret, "***")
		}
	}
	return text.Scrub(raw)
}

// Read hands a reply's body, cut off at MaxReply, to parse.
func (c *Client) Read(ctx context.Context, method, path string, body []byte, parse func(io.Reader, http.Header) error) error {
	return c.read(ctx, method, path, body, MaxReply, parse)
}

func (c *Client) read(ctx context.Context, method, path string, body []byte, limit int64, parse func(io.Reader, http.Header) error) error {
	bare, _, _ := strings.Cut(path, "?")
	c.mu.Lock()
	last := c.tooLargeAt[bare]
	c.mu.Unlock()
	if time.Since(last.at) < shunFor {
		return last.err
	}
	resp, err := c.Do(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return &ReplyError{bare + " is a web page, not an inference server's reply"}
	}
	err = parse(http.MaxBytesReader(nil, resp.Body, limit), resp.Header)
	var syntax *json.SyntaxError
	var wrongType *json.UnmarshalTypeError
	var tooBig *http.MaxBytesError
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%w: %w", errUnfinished, ctx.Err())
	case errors.As(err, &tooBig):
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tooLargeAt[bare] = excess{time.Now(), &ReplyError{fmt.Sprintf("%s sends more than %d MiB", bare, tooBig.Limit>>20)}}
		return c.tooLargeAt[bare].err
	case errors.As(err, &wrongType):
		return &ReplyError{bare + " sends JSON of another shape"}
	case errors.As(err, &syntax), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &ReplyError{bare + " sends broken JSON"}
	}
	return err
}

// Get decodes the JSON at path.
func Get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return decode[T](ctx, c, http.MethodGet, path, nil, maxDocument)
}

// Post sends a request as JSON, and decodes the JSON reply.
func Post[T, Request any](ctx context.Context, c *Client, path string, request Request) (T, error) {
	body, err := json.Marshal(request)
	if err != nil {
		var none T
		return none, err
	}
	return decode[T](ctx, c, http.MethodPost, path, body, MaxReply)
}

func decode[T any](ctx context.Context, c *Client, method, path string, body []byte, limit int64) (T, error) {
	var v T
	err := c.read(ctx, method, path, body, limit, func(r io.Reader, _ http.Header) error { return json.NewDecoder(r).Decode(&v) })
	return v, err
}
