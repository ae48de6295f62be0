package callers

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"testing"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/netns"
	"llmtop/internal/sample"
)

// rig is a port of this process, and a reader of it.
type rig struct {
	testing.TB
	listener net.Listener
	reader   Reader
	server   Server
}

func newRig(t testing.TB, address string) *rig {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Skip(err) // IPv6 can be off
	}
	t.Cleanup(func() { listener.Close() })
	return &rig{TB: t, listener: listener, server: Server{Key: "s", Outer: netip.MustParseAddrPort(listener.Addr().String())}}
}

func (r *rig) must(conn net.Conn, err error) net.Conn {
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) dial() net.Conn { return r.must(net.Dial("tcp", r.listener.Addr().String())) }

func (r *rig) connect() (caller, server net.Conn) { return r.dial(), r.must(r.listener.Accept()) }

// send returns once the bytes have arrived and the kernel's clock has moved on.
func (r *rig) send(from, to net.Conn, size int) {
	_, err := from.Write(bytes.Repeat([]byte("x"), size))
	if err == nil && to != nil {
		_, err = io.CopyN(io.Discard, to, int64(size))
	}
	if err != nil {
		r.Fatal(err)
	}
	time.Sleep(2 * clockTick)
}

func (r *rig) read() (news *sample.Callers) {
	r.reader.Read(r.Context(), []Server{r.server}, func(_ int, c *sample.Callers) { news = c })
	return news
}

func (r *rig) want(phase sample.CallPhase) sample.Call {
	r.Helper()
	news := r.read()
	if news == nil || len(news.Calls) != 1 || news.Calls[0].Phase != phase {
		r.Fatalf("want one call that is %q, got %+v", phase, news)
	}
	return news.Calls[0]
}

func (r *rig) wantNoNews() {
	r.Helper()
	if news := r.read(); news != nil {
		r.Fatalf("want no news, got %+v", news)
	}
}

func TestCallFromArrivalToEnd(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			r := newRig(t, address)
			caller, server := r.connect()
			r.wantNoNews()
			before := time.Now()
			r.send(caller, server, 500)
			call := r.want(sample.CallWaiting)
			plausible := call.ArrivedMs >= clockTick.Milliseconds() && call.ArrivedMs <= (time.Since(before)+clockTick).Milliseconds()
			if call.PID != os.Getpid() || call.Name != "callers.test" || call.Bytes != 500 || !plausible {
				t.Errorf("got %+v", call)
			}
			// A call that waits is told of again, and keeps its id when the server's process becomes known.
			r.server.PID = os.Getppid()
			r.connect() // the sockets are read only after some traffic
			if again := r.want(sample.CallWaiting); again.ID != call.ID {
				t.Errorf("its id went from %d to %d", call.ID, again.ID)
			}

			r.send(server, caller, 172)
			r.want(sample.CallOpened)
			r.send(server, caller, 8) // a ping
			r.wantNoNews()
			for range 3 {
				r.send(server, caller, 127)
			}
			if got := r.want(sample.CallStreaming); got.ID != call.ID {
				t.Errorf("its id went from %d to %d", call.ID, got.ID)
			}

			r.send(caller, server, 700)
			if next := r.want(sample.CallWaiting); next.ID == call.ID || next.Bytes != 700 {
				t.Errorf("the next request on the connection is %+v", next)
			}
			caller.Close()
			time.Sleep(clockTick)
			if news := r.read(); news == nil || len(news.Calls) > 0 {
				t.Errorf("after its caller left: %+v", news)
			}
		})
	}
}

func TestCallBetweenTwoReadingsIsToldOnce(t *testing.T) {
	r := newRig(t, "127.0.0.1:0")
	caller, server := r.connect()
	r.wantNoNews()
	for range 3 {
		r.send(caller, server, 300)
		r.send(server, caller, 900)
	}
	if call := r.want(sample.CallAnswered); call.In != 3 || call.Out != 3 || call.SentMs >= call.ArrivedMs {
		t.Errorf("got %+v", call)
	}
	r.wantNoNews()
}

func TestCallerOfAServerThatDoesNotRunIsSeen(t *testing.T) {
	r := newRig(t, "127.0.0.1:0")
	r.server.PID = 1 << 30 // no such process, so its CPU time stands still
	r.wantNoNews()
	r.send(r.dial(), nil, 300)
	r.want(sample.CallWaiting)
}

func TestPollIsNoCaller(t *testing.T) {
	r := newRig(t, "127.0.0.1:0")
	client := engines.NewClient(engines.Endpoint{URL: "http://" + r.listener.Addr().String(), Key: string(bytes.Repeat([]byte("k"), 500))})
	ask := func(method string) {
		go client.Do(t.Context(), method, "/slots", nil) //nolint:errcheck // it is never answered
		if _, err := io.CopyN(io.Discard, r.must(r.listener.Accept()), 500); err != nil {
			t.Fatal(err)
		}
	}
	ask(http.MethodGet)
	r.wantNoNews()
	ask(http.MethodPost) // as a sweep does
	r.want(sample.CallWaiting)
}

func flooded(t testing.TB, idle, waiting int) *rig {
	r := newRig(t, "127.0.0.1:0")
	for i := range idle + waiting {
		caller, _ := r.connect()
		if i >= idle {
			_, _ = caller.Write(make([]byte, 300))
		}
	}
	return r
}

func TestFloodOfCallsIsCounted(t *testing.T) {
	news := flooded(t, 50, mostCalls+44).read()
	if len(news.Calls) != mostCalls || news.Unlisted != 44 {
		t.Errorf("%d calls and %d unlisted", len(news.Calls), news.Unlisted)
	}
}

// Each reading follows some traffic, as on a machine that is watched over ssh.
func BenchmarkRead(b *testing.B) {
	for name, c := range map[string]struct{ pid, waiting int }{"resting": {1 << 30, 0}, "one call": {0, 1}, "9000 calls": {0, 9000}} {
		b.Run(name, func(b *testing.B) {
			r := flooded(b, 0, c.waiting)
			r.server.PID = c.pid
			from, to := newRig(b, "127.0.0.1:0").connect()
			r.read()
			for b.Loop() {
				_, _ = from.Write([]byte{0})
				_, _ = to.Read([]byte{0})
				r.read()
			}
		})
	}
}

func TestHalfOfAProxiedCallIsNoCallerUntilItIsReadAgain(t *testing.T) {
	ours := netns.Addresses(os.Getpid())
	if len(ours) == 0 {
		t.Skip("this machine has no address but the loopback's")
	}
	p := &port{Server: Server{Outer: netip.MustParseAddrPort("127.0.0.1:8080")}}
	half := link{ends: ends{caller: netip.AddrPortFrom(ours[0], 40000)}, inner: true, Traffic: probe.Traffic{BytesReceived: 150}}
	for want := range 2 {
		p.update([]link{half}, time.Now())
		p.holdBackProxied()
		var calls []sample.Call
		if news := p.news(time.Now()); news != nil {
			calls = news.Calls
		}
		if len(calls) != want {
			t.Errorf("reading %d tells of %+v", want+1, calls)
		}
	}
}
