// Package netns looks into the network namespace of another process, such as a container's.
package netns

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/probe/sysfile"
)

func netFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/net/%s", pid, name) }

// CanEnter reports whether Do will work, which takes root.
func CanEnter(pid int) bool { return Do(pid, func() error { return nil }) == nil }

// Dialer makes connections from a process's network, to addresses written as numbers.
func Dialer(pid int) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = Do(pid, func() error {
			conn, err = (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
}

// Traffic is a namespace's cumulative counts. Anyone may read them.
type Traffic struct {
	// DataSegments are the TCP segments sent with new data, on any interface.
	DataSegments int64
	Accepted     int64
	// Loopback and Outward count the packets sent within the namespace, and out of it.
	Loopback, Outward int64
}

// ReadTraffic reports false for a process that has ended.
func ReadTraffic(pid int) (Traffic, bool) {
	var t Traffic
	var ok1, ok2 bool
	t.DataSegments, ok1 = counter(netFile(pid, "netstat"), "TcpExt:", "TCPOrigDataSent")
	t.Accepted, ok2 = counter(netFile(pid, "snmp"), "Tcp:", "PassiveOpens")
	text, err := os.ReadFile(netFile(pid, "dev"))
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, ":")
		if columns := strings.Fields(rest); len(columns) > 9 {
			sent, _ := strconv.ParseInt(columns[9], 10, 64)
			if strings.TrimSpace(name) == "lo" {
				t.Loopback = sent
			} else {
				t.Outward += sent
			}
		}
	}
	return t, ok1 && ok2 && err == nil
}

// counter reads a file in which a line of names comes before each line of values.
func counter(path, group, name string) (int64, bool) {
	text, _ := os.ReadFile(path) // with no text there is no counter
	column := -1
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, group) {
			continue
		}
		words := strings.Fields(line)
		if column < 0 {
			column = slices.Index(words, name)
		} else if column < len(words) {
			return sysfile.Number([]byte(words[column]))
		}
	}
	return 0, false
}
