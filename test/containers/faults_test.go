package containers

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func TestDoctorNamesTheFix(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	server := lab.StartLlama(t, lab.Options{})
	dir := lab.TempDir(t, 0)
	for name, mode := range map[string]os.FileMode{"closed": 0o600, "silent": 0o666} {
		socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", dir+"/"+name)
		lab.Check(t, err)
		defer socket.Close()
		lab.Check(t, os.Chmod(dir+"/"+name, mode))
	}
	running := map[string][2]*lab.Llmtop{}
	for host, fix := range map[string]string{
		"unix://" + dir + "/missing": "systemctl start docker", "unix://" + dir + "/closed": "usermod -aG docker",
		"unix://" + dir + "/silent": "systemctl restart docker", "nonsense": "unix:///path",
	} {
		u := lab.NewUserAs(t, stranger)
		u.Env = append(u.Env, "DOCKER_HOST="+host)
		running[fix] = [2]*lab.Llmtop{u.Start(t, "doctor"), u.Start(t, "watch", "--json", "--count", "1")}
	}
	for fix, both := range running {
		if r := both[0].Wait(t); r.Code != 0 || !strings.Contains(r.Stdout, fix) {
			t.Errorf("doctor does not say %q: %+v", fix, r)
		}
		if r := both[1].Wait(t); r.Code != 0 || !strings.Contains(r.Stdout, server.URL) {
			t.Errorf("where the fix is %q, watch gives %+v", fix, r)
		}
	}
}

// relayed is a user whose requests each go through "first" on their way to the daemon.
func relayed(t *testing.T, d *lab.Docker, first func(*http.Request)) (*lab.User, *httptest.Server) {
	t.Helper()
	proxy := &httputil.ReverseProxy{
		FlushInterval: -1,
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport:     &http.Transport{Dial: func(string, string) (net.Conn, error) { return new(net.Dialer).Dial("unix", d.Socket) }},
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first(r)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(relay.Close)
	u := distant.user(t, d)
	u.Env = append(u.Env, "DOCKER_HOST=tcp://"+relay.Listener.Addr().String())
	return u, relay
}

// Docker can leave the stream of a log open and silent when its container ends.
func TestCrashIsToldWithItsLogThoughTheStreamIsStuck(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	var stuck atomic.Bool
	u, _ := relayed(t, d, func(r *http.Request) {
		if r.URL.Query().Has("follow") {
			stuck.Store(true)
			<-r.Context().Done()
		}
	})
	d.Run(t, "llm", []string{"--publish", "127.0.0.1:9001:8080"}, "/bin/busybox", "sh", "-c", strings.Join(llama(t, lab.Tiny, "--host 0.0.0.0; exit 3"), " "))
	w := u.Watch(t, "docker://llm")
	w.UntilServer(t, "its row", in("llm", monitor.Idle))
	lab.Until(t, "a request for the log", stuck.Load)
	d.Do(t, "exec", "--detach", "llm", "/bin/busybox", "killall", "llama-server")
	if tail := w.UntilEvent(t, monitor.Crash).PostMortem.LogTail; !strings.Contains(strings.Join(tail, "\n"), "model loaded") {
		t.Errorf("the tail is %q", tail)
	}
}

// Docker can end the stream of a running container's log as it rotates the file.
func TestLogIsFollowedAgainAfterItsStreamEnds(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	var ended atomic.Bool
	u, _ := relayed(t, d, func(r *http.Request) {
		if query := r.URL.Query(); query.Has("follow") && !ended.Swap(true) {
			query.Del("follow")
			r.URL.RawQuery = query.Encode()
		}
	})
	runLlama(t, d, "llm", 9001, nil, lab.Tiny)
	w := u.Watch(t)
	w.UntilServer(t, "its row", in("llm", monitor.Idle))
	lab.Until(t, "a request for the log", ended.Load)
	w.Fresh(t)
	d.Do(t, "exec", "llm", "/bin/busybox", "sh", "-c", "echo 'CUDA error: out of memory' >/proc/1/fd/2")
	w.UntilEvent(t, monitor.GPUOOM)
}

// The first round does not wait long for a daemon, so it does not know the container yet when its kill is told.
func TestPastKillOfANamedContainerWithASlowDaemon(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	var first sync.Once
	u, _ := relayed(t, d, func(*http.Request) {
		first.Do(func() { time.Sleep(300 * time.Millisecond) })
	})
	for _, name := range []string{"named", "other"} {
		d.Run(t, name, lab.Limit(60), llama(t, lab.Small, "--no-mmap")...)
		d.Do(t, "wait", name)
	}
	events := pastEvents(t, u, monitor.OOMKill, "docker://named")
	if len(events) != 1 || len(about("named", events)) != 1 {
		t.Errorf("got %s", lab.JSON(events))
	}
}

func TestOnlyReadsAndCatchesUp(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	var cut atomic.Bool
	u, relay := relayed(t, d, func(r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			t.Errorf("llmtop sent %s %s", r.Method, r.URL)
		}
		if cut.Load() {
			panic(http.ErrAbortHandler)
		}
	})
	steady := runLlama(t, d, "steady", 9001, nil, lab.Tiny)
	w := u.Watch(t)
	w.UntilServer(t, "the steady one", in("steady", monitor.Idle))
	killed := func(name string, options ...string) {
		d.Run(t, name, append(lab.Limit(60), options...), llama(t, lab.Small, "--no-mmap")...)
		d.Do(t, "wait", name)
	}

	d.Signal(syscall.SIGSTOP)
	steady.Generate(t, lab.Request{Tokens: 300}).Wait(t)
	w.UntilServer(t, "tokens while the daemon hangs", func(s monitor.Server) bool { return s.GeneratedTokens != nil && *s.GeneratedTokens > 0 })
	d.Signal(syscall.SIGCONT)

	for _, name := range []string{"missed", "forgotten"} {
		cut.Store(true)
		relay.CloseClientConnections()
		killed(name)
		if name == "forgotten" {
			d.Restart(t)
		}
		cut.Store(false)
		untilKills(t, w, name, 1)
	}
	killed("later")
	untilKills(t, w, "later", 1)
	settle(t, w, time.Now())
	if events := w.Events(monitor.OOMKill); len(events) != 3 {
		t.Errorf("3 kills gave %+v", events)
	}
}

// The line of zeros is a flood by itself, unless rotation happens to cut it short.
// The server starts after the second of that flood, whose lines may be skipped.
func TestHugeBinaryLog(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		start   func(testing.TB) *lab.Docker
		maxSize string
	}{{"whole", lab.StartDocker, "200m"}, {"rotated", lab.StartDocker, "20m"}, {"podman", lab.StartPodman, "200m"}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if !lab.Isolated(t) {
				return
			}
			d := c.start(t)
			d.Run(t, "loud", []string{"--network", "host", "--log-opt", "max-size=" + c.maxSize}, "/bin/busybox", "sh", "-c",
				"/bin/busybox head -c 10000000 /dev/urandom; /bin/busybox head -c 10000000 /dev/zero; echo; /bin/busybox sleep 1; "+strings.Join(llama(t, lab.Tiny), " ")+
					" & until [ -e /go ]; do /bin/busybox sleep 0.1; done; echo 'CUDA error: out of memory'; wait")
			w := root.user(t, d).Watch(t)
			w.UntilServer(t, "its row", in("loud", monitor.Idle))
			d.Do(t, "exec", "loud", "/bin/busybox", "touch", "/go")
			e := w.UntilEvent(t, monitor.GPUOOM)
			for _, line := range e.PostMortem.LogTail {
				if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
					t.Errorf("the tail holds %q", line)
				}
			}
		})
	}
}
