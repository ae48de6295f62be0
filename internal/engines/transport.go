package engines

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxHeaders = 64 << 10
	// A connection kept for a request that then does not come is closed after this.
	keepFor = 100 * time.Millisecond
)

type moreKey struct{}

// More marks a request that another follows at once, so that its connection is kept for
// that one. Otherwise none is kept: an idle one holds a thread of llama-server's small pool.
func More(ctx context.Context) context.Context { return context.WithValue(ctx, moreKey{}, true) }

// transport makes a GET on its caller's goroutine. net/http's starts three for each connection,
// which is a quarter of what a poll costs (BenchmarkTransport); it still makes all other requests.
type transport struct {
	general *http.Transport
	kept    atomic.Pointer[connection]
}

type connection struct {
	net.Conn
	expiry *time.Timer
}

// buffers are lent to one request, until its body is closed.
type buffers struct {
	limit io.LimitedReader
	in    bufio.Reader
	out   bufio.Writer
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return t.general.RoundTrip(req)
	}
	kept := t.kept.Swap(nil)
	inTime := kept != nil && kept.expiry.Stop()
	if inTime {
		// The server may have closed it meanwhile.
		resp, err := t.exchange(kept.Conn, req)
		if err == nil || req.Context().Err() != nil {
			return resp, err
		}
	}
	conn, err := t.connect(req)
	if err != nil {
		return nil, err
	}
	return t.exchange(conn, req)
}

func (t *transport) connect(req *http.Request) (net.Conn, error) {
	// The dialer takes "http" and "https" as names of their default ports.
	conn, err := t.general.DialContext(req.Context(), "tcp", net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), req.URL.Scheme)))
	if err != nil || req.URL.Scheme != "https" {
		return conn, err
	}
	config := t.general.TLSClientConfig.Clone()
	config.ServerName = req.URL.Hostname()
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(req.Context()); err != nil {
		conn.Close()
		return nil, err
	}
	return secure, nil
}

func (t *transport) exchange(conn net.Conn, req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	r := &reply{transport: t, ctx: ctx, conn: conn, buffers: spareBuffers.Get().(*buffers)} //nolint:forcetypeassert // the pool holds nothing else
	r.unwatch = context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	resp, err := r.ask(req)
	if err != nil {
		r.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	r.body, r.reusable, resp.Body = resp.Body, !req.Close && !resp.Close, r
	return resp, nil
}

func (t *transport) keep(conn net.Conn) {
	kept := &connection{conn, time.AfterFunc(keepFor, func() { conn.Close() })}
	t.kept.Store(kept) // one that it replaces runs out
}

// reply is a body that owns its connection. It is for one goroutine.
type reply struct {
	*buffers
	transport *transport
	ctx       context.Context
	conn      net.Conn
	unwatch   func() bool

	body            io.Reader
	reusable, ended bool
}

func (r *reply) ask(req *http.Request) (*http.Response, error) {
	r.limit = io.LimitedReader{R: r.conn, N: maxHeaders}
	r.in.Reset(&r.limit)
	r.out.Reset(r.conn)
	if err := cmp.Or(req.Write(&r.out), r.out.Flush()); err != nil {
		return nil, err
	}
	// No reply at all is io.EOF, which ReadResponse would call unexpected.
	if _, err := r.in.Peek(1); err != nil {
		return nil, err
	}
	for {
		resp, err := http.ReadResponse(&r.in, req)
		switch {
		case err != nil && r.limit.N == 0:
			return nil, &ReplyError{"sends more than 64 KiB of headers"}
		case err != nil:
			return nil, err
		case resp.StatusCode >= http.StatusOK:
			r.limit.N = math.MaxInt64
			return resp, nil
		}
	}
}

func (r *reply) Read(p []byte) (int, error) {
	if r.buffers == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := r.body.Read(p)
	r.ended = errors.Is(err, io.EOF)
	if err != nil && !r.ended {
		err = cmp.Or(r.ctx.Err(), err)
	}
	return n, err
}

// Close leaves the body's own Close alone, which would read it to its end.
func (r *reply) Close() error {
	if r.buffers == nil {
		return nil
	}
	uncancelled := r.unwatch()
	if uncancelled && r.reusable && r.ended && r.in.Buffered() == 0 {
		r.transport.keep(r.conn)
	} else {
		r.conn.Close()
	}
	spareBuffers.Put(r.buffers)
	r.buffers = nil
	return nil
}
