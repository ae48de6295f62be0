package requests

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

// neighbour makes a network that is joined to the test's own, and returns the command that runs a program in it.
func neighbour(t *testing.T, ours, theirs string) (within []string) {
	t.Helper()
	holder := lab.Start(t, lab.Command{Args: []string{lab.Program(t, "unshare"), "--net", "sleep", "3600"}})
	own, err := os.Readlink("/proc/self/ns/net")
	lab.Check(t, err)
	lab.Until(t, "the other network", func() bool {
		other, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", holder.PID))
		return other != "" && other != own
	})
	ip, pid := lab.Program(t, "ip"), strconv.Itoa(holder.PID)
	within = []string{lab.Program(t, "nsenter"), "--target", pid, "--net"}
	for _, args := range [][]string{
		{ip, "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", pid},
		{ip, "address", "add", ours + "/24", "dev", "near"},
		{ip, "link", "set", "near", "up"},
		slices.Concat(within, []string{ip, "address", "add", theirs + "/24", "dev", "far"}),
		slices.Concat(within, []string{ip, "link", "set", "far", "up"}),
	} {
		out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v\n%s", args, err, out)
		}
	}
	return within
}

func TestCallerInAnotherNetwork(t *testing.T) {
	eachRelease(t, func(t *testing.T, r lab.Release) {
		lab.NeedRoot(t)
		r.Path(t)
		if !lab.Isolated(t) {
			return
		}
		const ours, theirs, port = "10.77.0.1", "10.77.0.2", 8080
		within := neighbour(t, ours, theirs)
		server := start(t, lab.Options{
			Release: r, Port: port, UID: plainUser, Args: []string{"-np", "1", "--host", "0.0.0.0"}, Env: []string{fmt.Sprint("OLLAMA_HOST=0.0.0.0:", port)},
		}, longContext)
		asRoot := watch(t, lab.NewUser(t), "--interval", "250ms")
		asUser := watch(t, lab.NewUserAs(t, plainUser), "--interval", "250ms")
		request := asking(server.Client, "http://"+net.JoinHostPort(ours, strconv.Itoa(port)), endless)
		lab.Start(t, lab.Command{Args: slices.Concat(within, []string{curlAs(t, "visitor")}, request)})

		// Another user cannot look into the process, but can read who owns its socket.
		for name, w := range map[string]*lab.Watch{"visitor": asRoot, "root": asUser} {
			row, _ := untilRequest(t, w, "a reply to "+name, from(name, requests.Decode))
			if maybe.Value(row.Caller.Address) != theirs {
				t.Errorf("%s", lab.JSON(row))
			}
		}
	})
}

func TestCallersOfAServerInABridgedContainer(t *testing.T) {
	t.Parallel()
	lab.NeedRoot(t)
	if !lab.Isolated(t) {
		return
	}
	docker := lab.StartDocker(t)
	for _, r := range releases {
		t.Run(string(r), func(t *testing.T) {
			client := runInContainer(t, docker, r)
			defer docker.Do(t, "rm", "--force", string(r))
			user := lab.NewUser(t)
			user.Env = append(user.Env, "DOCKER_HOST="+docker.Host)
			w := watch(t, user, "--interval", "250ms")

			call(t, "agent", 0, client, endless)
			untilRequest(t, w, "the agent's reply", from("agent", requests.Decode))
			// The second caller goes straight to the container's own address.
			direct := *client
			direct.URL = "http://" + docker.Inspect(t, string(r), ".NetworkSettings.IPAddress") + ":11434"
			call(t, "editor", 0, &direct, endless)
			_, both := untilRequest(t, w, "the editor to wait", from("editor", requests.Queued))
			if len(both.Requests) != 2 || !slices.ContainsFunc(both.Requests, from("agent", requests.Decode)) {
				t.Errorf("%s", lab.JSON(both.Requests))
			}
		})
	}
}

// runInContainer starts a server with one slot on port 11434 of a container, and publishes that port.
func runInContainer(t *testing.T, docker *lab.Docker, r lab.Release) *lab.Client {
	t.Helper()
	if r.IsOllama() {
		client := docker.RunOllama(t, string(r), r, []string{"--env", "OLLAMA_CONTEXT_LENGTH=" + longContext}, lab.Tiny)
		client.Generate(t, lab.Request{Tokens: 1}).Wait(t)
		return client
	}
	address := fmt.Sprint("127.0.0.1:", lab.FreePort(t))
	docker.Run(t, string(r), []string{"--publish", address + ":11434", "--volume", "/bin/sh:/bin/sh:ro"},
		r.Path(t), "-m", lab.Tiny.Path(t), "-t", "1", "-np", "1", "-c", longContext, "--host", "0.0.0.0", "--port", "11434")
	client := &lab.Client{URL: "http://" + address}
	lab.Until(t, "the server to be ready", func() bool {
		status, _ := client.Get(t, "/health")
		return status == http.StatusOK
	})
	return client
}

func TestTenThousandConnectionsCostOnlyTheirOwnRows(t *testing.T) {
	// It runs alone: listing so many sockets holds a lock of the kernel's that the other tests' llmtops need.
	if !lab.Isolated(t) {
		return
	}
	const connections = 10_000
	// The flooded server is a process of its own, so that neither end runs out of descriptors.
	flooded := start(t, lab.Options{Release: lab.Ollama40}, "4096")
	other := start(t, lab.Options{Release: lab.NewestLlama}, longContext)
	w := watch(t, lab.NewUser(t), flooded.URL, other.URL)
	// Each sends the start of a request, and never its end.
	opening := "POST /api/generate HTTP/1.1\r\nHost: localhost\r\nX-Filler: " + strings.Repeat("x", 200)
	for range connections {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", flooded.Port))
		lab.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = conn.Write([]byte(opening))
		lab.Check(t, err)
	}
	w.UntilServer(t, "the whole queue", func(s monitor.Server) bool { return maybe.Value(s.Queued) == connections })
	call(t, "agent", 0, other.Client, endless)
	untilRequest(t, w, "the other server's caller", from("agent", requests.Decode))
	if rows := len(w.Fresh(t).Requests); rows > 300 {
		t.Errorf("a snapshot has %d rows", rows)
	}
}
