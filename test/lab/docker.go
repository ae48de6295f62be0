package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Docker is a container daemon of the test's own, with one image: "lab", which holds /bin/busybox.
type Docker struct {
	*Process
	// Host is its DOCKER_HOST.
	Host   string
	Socket string
	cli    []string
}

// StartDocker starts dockerd. The test must be Isolated, so that the daemon's
// bridge and mounts end with it.
func StartDocker(t testing.TB) *Docker {
	t.Helper()
	d, dir := newDaemon(t)
	d.cli = []string{Program(t, "docker"), "--host", d.Host}
	Check(t, os.WriteFile(dir+"/daemon.json", []byte("{}"), 0o600))
	d.start(t, Program(t, "dockerd"), "--host", d.Host, "--config-file", dir+"/daemon.json", "--data-root", dir+"/data", "--exec-root", dir+"/exec",
		"--pidfile", dir+"/pid", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--exec-opt", "native.cgroupdriver=cgroupfs")
	return d
}

// StartPodman starts Podman's API service. Its containers need --network host or none.
func StartPodman(t testing.TB) *Docker {
	t.Helper()
	d, dir := newDaemon(t)
	d.cli = []string{Program(t, "podman"), "--root", dir + "/data", "--runroot", dir + "/run", "--tmpdir", dir + "/tmp",
		"--cgroup-manager", "cgroupfs", "--events-backend", "file"}
	d.start(t, append(d.cli, "system", "service", "--time", "0", d.Host)...)
	return d
}

func newDaemon(t testing.TB) (*Docker, string) {
	t.Helper()
	NeedRoot(t)
	if os.Getenv(isolatedVariable) == "" {
		t.Fatal("a test with a container daemon must be Isolated")
	}
	dir := TempDir(t, 0)
	// Hides the machine's containerd, which dockerd would otherwise use, and keeps
	// the daemon's mounts from outliving its folder.
	for _, place := range []string{"/run", dir} {
		run(t, nil, "mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", place)
		t.Cleanup(func() { run(t, nil, "umount", "--lazy", place) })
	}
	return &Docker{Host: "unix://" + dir + "/api.sock", Socket: dir + "/api.sock"}, dir
}

func (d *Docker) start(t testing.TB, args ...string) {
	t.Helper()
	busybox, err := os.ReadFile(Program(t, "busybox"))
	Check(t, err)
	d.Process = Start(t, Command{Args: args, Env: []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}})
	d.waitReady(t)
	t.Cleanup(func() {
		// Their cgroups are the machine's, and would stay.
		if !d.Running() {
			d.Restart(t)
		}
		if ids := strings.Fields(d.Do(t, "ps", "--all", "--quiet")); len(ids) > 0 {
			_, _ = d.Try(append([]string{"kill"}, ids...)...) // most have ended
			_, _ = d.Try(append([]string{"rm", "--force"}, ids...)...)
		}
	})
	var image bytes.Buffer
	files := tar.NewWriter(&image)
	Check(t, files.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(busybox))}))
	_, err = files.Write(busybox)
	Check(t, err)
	Check(t, files.Close())
	run(t, image.Bytes(), append(d.cli, "import", "-", "lab")...)
}

func (d *Docker) waitReady(t testing.TB) {
	t.Helper()
	Until(t, "the container daemon", func() bool {
		if !d.Running() {
			Skip(t, "%s cannot run here: %s", d.Args[0], d.Log())
		}
		status, _ := (&Client{URL: d.Host}).Get(t, "/_ping")
		return status == http.StatusOK
	})
}

// Restart stops the daemon if it runs, and starts it again.
func (d *Docker) Restart(t testing.TB) {
	t.Helper()
	d.Stop(t)
	d.Process.start(t)
	d.waitReady(t)
}

func run(t testing.TB, stdin []byte, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
	cmd.Stdin = bytes.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
}

// Try runs the daemon's command-line client.
func (d *Docker) Try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, d.cli[0], append(d.cli[1:len(d.cli):len(d.cli)], args...)...)
	cmd.Dir = filepath.Dir(d.Socket) // on a kill, Podman's conmon leaves a file "oom" where it was started
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Do is Try for a command that must succeed.
func (d *Docker) Do(t testing.TB, args ...string) string {
	t.Helper()
	out, err := d.Try(args...)
	Check(t, err)
	return out
}

// Run starts a container that can run the lab's servers, and returns its id. Options are docker run's.
func (d *Docker) Run(t testing.TB, name string, options []string, command ...string) string {
	t.Helper()
	args := []string{"run", "--detach", "--name", name, "--env", "HOME=/home", "--env", "OLLAMA_NO_CLOUD=1"}
	for _, dir := range []string{"/usr", "/lib", "/lib64", Dir(t)} {
		if exists(dir) {
			args = append(args, "--volume", dir+":"+dir+":ro")
		}
	}
	return d.Do(t, append(append(append(args, options...), "lab"), command...)...)
}

// Inspect returns one field of a container, such as ".State.Pid".
func (d *Docker) Inspect(t testing.TB, name, field string) string {
	t.Helper()
	return d.Do(t, "inspect", "--format", "{{"+field+"}}", name)
}

// Logs returns all that the daemon has of a container's output and errors.
func (d *Docker) Logs(t testing.TB, name string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), d.cli[0], slices.Concat(d.cli[1:], []string{"logs", name})...).CombinedOutput()
	Check(t, err)
	return string(out)
}

// MainPID is that of a container's main process.
func (d *Docker) MainPID(t testing.TB, name string) int {
	t.Helper()
	pid, err := strconv.Atoi(d.Inspect(t, name, ".State.Pid"))
	Check(t, err)
	return pid
}

// Limit is the options for a memory limit with no swap.
func Limit(mib int) []string {
	return []string{"--memory", fmt.Sprint(mib, "m"), "--memory-swap", fmt.Sprint(mib, "m")}
}

// RunOllama starts an Ollama on a bridge, with its port published, and gives it models under their own names.
func (d *Docker) RunOllama(t testing.TB, name string, r Release, options []string, models ...Model) *Client {
	t.Helper()
	// A server outside makes the models, so that their upload is not charged to the container.
	store := t.TempDir()
	maker := StartOllama(t, Options{Release: r, Env: []string{"OLLAMA_MODELS=" + store}})
	for _, model := range models {
		maker.Create(t, model.Name(), model)
	}
	maker.Kill()
	port := FreePort(t)
	d.Run(t, name, append([]string{
		"--publish", fmt.Sprintf("127.0.0.1:%d:11434", port), "--volume", store + ":/models", "--env", "OLLAMA_MODELS=/models", "--env", "OLLAMA_HOST=0.0.0.0",
	}, options...), r.Path(t), "serve")
	client := &Client{URL: fmt.Sprintf("http://127.0.0.1:%d", port), Ollama: true, Model: maker.Model}
	Until(t, "Ollama to answer", func() bool {
		status, _ := client.Get(t, "/api/version")
		return status == http.StatusOK
	})
	return client
}
