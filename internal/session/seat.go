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
	errSeatTaken  = errors.New("another llmtop is collecting")
	errNotPrivate = errors.New("is not a private folder of this user")
)

// seat is the lock and the socket by which the llmtops of one user agree on who collects.
type seat struct{ dir, name string }

// openSeat fails where the state folder cannot hold a private socket.
func openSeat(host string) (seat, error) {
	dir, err := state.Dir()
	if err != nil {
		return seat{}, err
	}
	// sudo can keep HOME, and root's socket must not take the place of the user's.
	dir = filepath.Join(dir, "run-"+strconv.Itoa(os.Geteuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return seat{}, err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return seat{}, err
	}
	owner, _ := info.Sys().(*syscall.Stat_t)
	ours := info.IsDir() && owner != nil && int(owner.Uid) == os.Geteuid()
	if !ours {
		return seat{}, fmt.Errorf("%s %w", dir, errNotPrivate)
	}
	if info.Mode().Perm() != 0o700 { // as after a chmod -R
		if err := os.Chmod(dir, 0o700); err != nil { //nolint:gosec // a folder
			return seat{}, fmt.Errorf("%s %w", dir, errNotPrivate)
		}
	}
	// A home folder can be shared by machines and containers, to each of which port 8080 is another server.
	network, _ := os.Readlink("/proc/self/ns/net")
	processes, _ := os.Readlink("/proc/self/ns/pid")
	scope := fnv.New32a()
	_, _ = fmt.Fprint(scope, host, network, processes)
	return seat{dir, fmt.Sprintf("%08x", scope.Sum32())}, nil
}

func (s seat) lockPath() string   { return filepath.Join(s.dir, s.name+".lock") }
func (s seat) socketPath() string { return filepath.Join(s.dir, s.name+".sock") }

// withAddress gives use a path to the socket that is short enough.
func (s seat) withAddress(use func(path string) error) error {
	if len(s.socketPath()) <= maxSocketPath {
		return use(s.socketPath())
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s.sock", dir.Fd(), s.name))
}

func (s seat) dial(ctx context.Context) (conn net.Conn, err error) {
	err = s.withAddress(func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// tenure is a seat that this process holds. The kernel frees its lock however the process ends.
type tenure struct {
	seat     seat
	lock     *os.File
	listener *net.UnixListener
}

func (s seat) take() (*tenure, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(s.lockPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	t := &tenure{seat: s, lock: lock}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	replaced := err == nil && !t.holds()
	if errors.Is(err, syscall.EWOULDBLOCK) || replaced {
		err = errSeatTaken
	}
	if err == nil {
		err = t.listen()
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	_ = lock.Truncate(0)
	_, _ = lock.WriteString(strconv.Itoa(os.Getpid())) // only evict needs it, and the disk may be full
	return t, nil
}

func (t *tenure) listen() error {
	_ = os.Remove(t.seat.socketPath()) // that of an llmtop which was killed
	return t.seat.withAddress(func(path string) (err error) {
		t.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		if err != nil {
			return err
		}
		t.listener.SetUnlinkOnClose(false) // by then the path can be a successor's
		_ = os.Chmod(path, 0o600)          // the folder is private already
		return nil
	})
}

// holds is false once the lock's file was removed, by another llmtop or by the user.
func (t *tenure) holds() bool {
	held, err := t.lock.Stat()
	named, nameErr := os.Stat(t.seat.lockPath())
	return err == nil && nameErr == nil && os.SameFile(held, named)
}

func (t *tenure) release() {
	_ = t.listener.Close()
	if t.holds() {
		_ = os.Remove(t.seat.socketPath())
		_ = os.Remove(t.seat.lockPath())
	}
	_ = t.lock.Close()
}

// evict frees the seat and the history of a holder that does not answer, as after Ctrl-Z.
// It finds that out when it runs again, and joins its successor.
func (s seat) evict(holder int) {
	if s.holder() != holder {
		return // another llmtop was quicker
	}
	_ = os.Remove(s.lockPath())
	if dir, err := HistoryDir(); err == nil {
		history.Evict(dir, holder)
	}
}

// holder is the pid of the llmtop that collects; zero if unknown.
func (s seat) holder() int {
	text, _ := os.ReadFile(s.lockPath())
	pid, _ := strconv.Atoi(string(text))
	return pid
}
