//go:build linux

// Package remote tests ssh:// targets against a real sshd on loopback.
package remote

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"llmtop/test/lab"
)

// machine is an sshd with throwaway keys, whose logins print a banner and get
// far's home and environment. To near it is ssh://far, through a cable.
type machine struct {
	near, far *lab.User
	dir       string
	cable     *cable
}

// startMachine needs an Isolated test, as llmtop looks for servers there.
func startMachine(t testing.TB, passphrase string) *machine {
	lab.NeedRoot(t)
	sshd := lab.Program(t, "/usr/sbin/sshd")
	m := &machine{near: lab.NewUser(t), far: lab.NewUser(t), dir: lab.TempDir(t, 0)}
	// sshd needs this folder, which only its service makes. The mount ends with the test's namespace.
	lab.Check(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"))
	lab.Check(t, os.Mkdir("/run/sshd", 0o755))
	m.addKey(t, "host", "")
	m.addKey(t, "key", passphrase)
	port := lab.FreePort(t)
	m.cable = lay(t, port)
	m.write(t, "sshd_config", fmt.Sprintf("ListenAddress 127.0.0.1:%d\nHostKey %[2]s/host\nAuthorizedKeysFile %[2]s/key.pub %[2]s/other.pub\n"+
		"StrictModes no\nPidFile none\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nForceCommand sh %[2]s/login\n", port, m.dir))
	m.setLogin(t)
	// The forwarding is one that a user might have for logins. llmtop must not open it.
	m.write(t, "ssh_config", fmt.Sprintf("Host far hop\n HostName 127.0.0.1\n Port %d\n LocalForward 127.0.0.1:%d 127.0.0.1:%d\n"+
		"Host behind\n HostName 127.0.0.1\n Port %[3]d\n ProxyJump hop\n"+
		"Host *\n IdentityFile %[4]s/key\n IdentityFile %[4]s/other\n IdentitiesOnly yes\n UserKnownHostsFile %[4]s/known_hosts\n HostKeyAlias far\n", m.cable.port, forwardedPort, port, m.dir))
	hostKey, err := os.ReadFile(m.dir + "/host.pub")
	lab.Check(t, err)
	m.write(t, "known_hosts", "far "+string(hostKey))
	m.near.Env = append(m.near.Env, "LLMTOP_SSH=ssh -F "+m.dir+"/ssh_config")
	daemon := lab.Start(t, lab.Command{Args: []string{sshd, "-D", "-e", "-f", m.dir + "/sshd_config"}})
	lab.Until(t, "sshd to listen", func() bool { return strings.Contains(daemon.Log(), "listening") })
	return m
}

const forwardedPort = 2345

// addKey makes the host's key, or one of the two that log in: "key" and "other".
func (m *machine) addKey(t testing.TB, name, passphrase string) {
	lab.Check(t, exec.Command(lab.Program(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", passphrase, "-f", filepath.Join(m.dir, name)).Run())
}

func (m *machine) write(t testing.TB, name, text string) {
	lab.Check(t, os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o600))
}

// setLogin gives later logins far's environment as it is now, and runs their commands through wrapper.
func (m *machine) setLogin(t testing.TB, wrapper ...string) {
	m.write(t, "login", "export '"+strings.Join(m.far.Env, "' '")+"' PATH=/usr/bin:/bin\n"+
		"printf 'Welcome!\\n{\"schema\": 1}\\nLast login: never'\numask 0\neval \"exec "+strings.Join(wrapper, " ")+" $SSH_ORIGINAL_COMMAND\"\n")
}

func (m *machine) install(t testing.TB) {
	lab.Check(t, os.MkdirAll(m.far.Home+"/go/bin", 0o700))
	lab.Check(t, os.Symlink(m.far.Binary, m.far.Home+"/go/bin/llmtop"))
}

// running lists the command lines of agents and of ssh clients.
func running() (agents, clients []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		switch line, _ := os.ReadFile(path); {
		case strings.HasSuffix(string(line), "llmtop\x00agent\x00"):
			agents = append(agents, path)
		case strings.HasPrefix(string(line), "ssh\x00"):
			clients = append(clients, path)
		}
	}
	return agents, clients
}

func nothingLeft(t testing.TB) {
	t.Helper()
	lab.Until(t, "ssh and the agent to end", func() bool {
		agents, clients := running()
		return len(agents)+len(clients) == 0
	})
}

// cable relays TCP on loopback and counts the bytes. It can be cut, or go dead without a word.
type cable struct {
	port  int
	bytes atomic.Int64
	dead  atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func lay(t testing.TB, to int) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(t, err)
	c := &cable{port: listener.Addr().(*net.TCPAddr).Port}
	t.Cleanup(func() { listener.Close(); c.cut() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", to))
			if err != nil {
				near.Close()
				continue
			}
			c.mu.Lock()
			c.conns = append(c.conns, near, far)
			c.mu.Unlock()
			go c.relay(near, far)
			go c.relay(far, near)
		}
	}()
	return c
}

func (c *cable) relay(to io.WriteCloser, from io.Reader) {
	for buf := make([]byte, 32<<10); ; {
		n, err := from.Read(buf)
		switch {
		case c.dead.Load():
			return
		case err != nil:
			to.Close()
			return
		}
		c.bytes.Add(int64(n))
		_, _ = to.Write(buf[:n])
	}
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.conns = nil
}
