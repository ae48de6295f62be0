package probe

import (
	"cmp"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
)

func TestStatSurvivesABracketInTheName(t *testing.T) {
	s, ok := parseStat([]byte("7 (a) R (b) S 3 7 7 0 -1 0 10 0 4 0 20 5 0 0 20 0 1 0 900 1000 66 0\n"))
	if want := (stat{name: "a) R (b", parent: 3, majorFaults: 4, ticks: 25, started: 900, rss: 66}); !ok || s != want {
		t.Errorf("got %+v, want %+v", s, want)
	}
}

func TestTableSeesAChildComeAndGo(t *testing.T) {
	table := NewTable(func(args []string) bool { return slices.Equal(args, []string{"sleep", "86399"}) })
	table.Scan()
	cmd := exec.CommandContext(t.Context(), "sleep", "86399")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kept := func(want bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			table.Scan()
			if slices.ContainsFunc(table.Tree(os.Getpid()), func(p Process) bool { return p.Args != nil }) == want {
				return
			}
		}
		t.Fatalf("the child's being listed never became %v", want)
	}
	kept(true)
	_ = cmd.Process.Kill()
	kept(false) // as a zombie, before it is waited for
	_ = cmd.Wait()
}

func TestSocketsShowTheirOwnerAndSegments(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(err)
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	all, err := Listeners()
	must(err)
	if mine, certain := Owned(os.Getpid(), all); !certain || len(mine) != 1 || int(mine[0].Local.Port()) != address.Port {
		t.Errorf("owned %+v, want port %d", mine, address.Port)
	}
	client, err := net.DialTCP("tcp4", nil, address)
	must(err)
	defer client.Close()
	server, err := listener.Accept()
	must(err)
	defer server.Close()
	const writes = 7
	for range writes {
		_, err = server.Write([]byte("x"))
		must(err)
		_, err = io.ReadFull(client, make([]byte, 1))
		must(err)
	}
	if sockets, err := Connections(address.Port); err != nil || len(sockets) != 1 || sockets[0].SegmentsSent != writes {
		t.Errorf("got %+v, %v; want one socket that sent %d segments", sockets, err, writes)
	}
}

func TestTableSeesAnOldScriptBecomeAServer(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "read line; exec sleep 86398")
	input, err := cmd.StdinPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	table := NewTable(func(args []string) bool { return slices.Equal(args, []string{"sleep", "86398"}) })
	table.Scan()
	input.Close()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		table.scanned = time.Time{} // a full scan is due
		table.Scan()
		if p, _ := table.Get(cmd.Process.Pid); p.Args != nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("it is still listed as %q", p.Name)
		}
	}
}
