package discover

import (
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/engines/all"
	"llmtop/internal/probe"
	"llmtop/internal/probe/containers"
)

func newFinder(t *testing.T) *Finder {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	return NewFinder(Options{Engines: all.Engines()}, containerwatch.New(containerwatch.Options{}))
}

// sleeper starts a process that stands for a server's.
func sleeper(t *testing.T) (pid int) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	return cmd.Process.Pid
}

func listenHere(t *testing.T) (net.Listener, int) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l, l.Addr().(*net.TCPAddr).Port
}

func TestSocketThatListensBeforeTheServersOwnIsNotKept(t *testing.T) {
	newFinder(t)
	own, port := listenHere(t)
	listenHere(t)
	own.Close()
	mains := []*Process{{Process: probe.Process{PID: os.Getpid()}, Launch: engines.Launch{DefaultPorts: []int{port}}}}
	locate(mains, mains)
	own, err := net.Listen("tcp", own.Addr().String())
	if err != nil {
		t.Skip("another program took the port")
	}
	defer own.Close()
	if urls, settled := locate(mains, mains); AddressOf(urls[0]).Port != port || !settled || !mains[0].listens {
		t.Errorf("%v, settled: %v; want port %d", urls, settled, port)
	}
}

func TestPortsOwnerIsFoundAsSoonAsItListens(t *testing.T) {
	f := newFinder(t)
	child := sleeper(t)
	for range 2 {
		l, _ := listenHere(t)
		f.SetWishes([]Wish{{Targets: []Target{{URL: "http://" + l.Addr().String()}}}})
		if pids := f.Locations()[0].PIDs; !slices.Contains(pids, child) {
			t.Fatalf("%v lacks the owner's child %d", pids, child)
		}
	}
}

func TestServerThatHasJustStartedIsNotShownDownForWantOfAPort(t *testing.T) {
	f := newFinder(t)
	pid := sleeper(t)
	starting := Location{Main: &Process{Process: probe.Process{PID: pid}}}
	f.settled = true
	if len(f.withContainers([]Location{starting})) != 0 || f.settled {
		t.Error("it has a row, or is not looked for again")
	}
}

// Without an instance, a short run would give no restart.
func TestContainersRunIsKnownBeforeItsProcessIsRecognised(t *testing.T) {
	f := newFinder(t)
	pid := sleeper(t)
	f.table.Scan()
	first, _ := f.table.Get(pid)
	for command, want := range map[string]string{"/bin/llama-server": first.Instance(), "/bin/tini": ""} {
		c := &containerwatch.Container{Container: containers.Container{PID: pid, Running: true, Args: []string{command}}, Daemon: &containers.Daemon{}, Visible: true}
		if got := f.containerLocation(c).Instance(); got != want {
			t.Errorf("%s is run %q, want %q", command, got, want)
		}
	}
}
