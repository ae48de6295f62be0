package session

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"llmtop/internal/history"
	"llmtop/internal/state"
)

// A unix socket's path has room for 104 bytes on macOS, and 108 on Linux.
const maxSocketPath = 100

var (
	errLockTaken  = errors.New("another llmtop is collecting")
	errNotPrivate = errors.New("is not a private folder of this user")
)

// election is the lock file and the socket by which the llmtops of one user agree on which of them collects.
type election struct{ dir, name string }

// openElection fails where the state folder cannot hold a private socket.
func openElection(host string) (election, error) {
	dir, err := state.Dir()
	if err != nil {
		return election{}, err
	}
	// sudo can keep HOME, and root's socket must not take the place of the user's.
	dir = filepath.Join(dir, "run-"+strconv.Itoa(os.Geteuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return election{}, err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return election{}, err
	}
	owner, _ := info.Sys().(*syscall.Stat_t)
	ours := info.IsDir() && owner != nil && int(owner.Uid) == os.Geteuid()
	if !ours {
		return election{}, fmt.Errorf("%s %w", dir, errNotPrivate)
	}
	if info.Mode().Perm() != 0o700 { // as after a chmod -R
		if err := os.Chmod(dir, 0o700); err != nil { //nolint:gosec // a folder
			return election{}, fmt.Errorf("%s %w", dir, errNotPrivate)
		}
	}
	// A home folder can be shared by machines and containers, to each of which port 8080 is another server.
	network, _ := os.Readlink("/proc/self/ns/net")
	processes, _ := os.Readlink("/proc/self/ns/pid")
	scope := fnv.New32a()
	_, _ = fmt.Fprint(scope, host, network, processes)
	return election{dir, fmt.Sprintf("%08x", scope.Sum32())}, nil
}

func (e election) lockPath() string   { return filepath.Join(e.dir, e.name+".lock") }
func (e election) socketPath() string { return filepath.Join(e.dir, e.name+".sock") }

// withAddress gives use a path to the socket that is short enough.
func (e election) withAddress(use func(path string) error) error {
	if len(e.socketPath()) <= maxSocketPath {
		return use(e.socketPath())
	}
	dir, err := os.Open(e.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s.sock", dir.Fd(), e.name))
}

func (e election) dial(ctx context.Context) (conn net.Conn, err error) {
	err = e.withAddress(func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// lease is the lock while this process holds it. The kernel frees the lock however the process ends.
type lease struct {
	election election
	lock     *os.File
	listener *net.UnixListener
}

func (e election) take() (*lease, error) {
	if err := os.MkdirAll(e.dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(e.lockPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	l := &lease{election: e, lock: lock}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	replaced := err == nil && !l.holds()
	if errors.Is(err, syscall.EWOULDBLOCK) || replaced {
		err = errLockTaken
	}
	if err == nil {
		err = l.listen()
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	_ = lock.Truncate(0)
	_, _ = lock.WriteString(strconv.Itoa(os.Getpid())) // only evict needs it, and the disk may be full
	return l, nil
}

func (l *lease) listen() error {
	_ = os.Remove(l.election.socketPath()) // that of an llmtop which was killed
	return l.election.withAddress(func(path string) (err error) {
		l.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		if err != nil {
			return err
		}
		l.listener.SetUnlinkOnClose(false) // by then the path can be a successor's
		_ = os.Chmod(path, 0o600)          // the folder is private already
		return nil
	})
}

// holds is false once the lock's file was removed, by another llmtop or by the user.
func (l *lease) holds() bool {
	held, err := l.lock.Stat()
	named, nameErr := os.Stat(l.election.lockPath())
	return err == nil && nameErr == nil && os.SameFile(held, named)
}

func (l *lease) release() {
	_ = l.listener.Close()
	if l.holds() {
		_ = os.Remove(l.election.socketPath())
		_ = os.Remove(l.election.lockPath())
	}
	_ = l.lock.Close()
}

// evict takes the lock and the history from a holder that does not answer, as after Ctrl-Z.
// The holder notices when it runs again, and joins its successor.
func (e election) evict(holder int) {
	if e.holder() != holder {
		return // another llmtop was quicker
	}
	_ = os.Remove(e.lockPath())
	if dir, err := HistoryDir(); err == nil {
		history.Evict(dir, holder)
	}
}

// holder is the pid of the llmtop that collects; zero if unknown.
func (e election) holder() int {
	text, _ := os.ReadFile(e.lockPath())
	pid, _ := strconv.Atoi(string(text))
	return pid
}
