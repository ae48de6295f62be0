package netns

import (
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"
)

func TestOwnSocketsAndTraffic(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has network namespaces")
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	at, self := netip.MustParseAddrPort(listener.Addr().String()), os.Getpid()
	if !slices.Contains(Listeners(self), at) || InnerClient(self, int(at.Port())) {
		t.Errorf("%v is not among %v, or has a client already", at, Listeners(self))
	}
	before, _ := ReadTraffic(self)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", at.String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = conn.Write([]byte("x"))
	if after, ok := ReadTraffic(self); !ok || after.DataSegments == before.DataSegments || after.Loopback == before.Loopback || !InnerClient(self, int(at.Port())) {
		t.Errorf("a client's write took %+v to %+v", before, after)
	}
}
