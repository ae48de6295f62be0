package containers

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Host is the address of a daemon.
type Host struct {
	Address string
	// From is what named it; empty for a usual place.
	From string
	// certs is a context's folder of TLS files.
	certs string
	err   error
}

// Hosts lists the daemons to ask: those that the environment names, or else the
// current context's and those at the usual sockets. Root is "/" outside tests.
func Hosts(root string) []Host {
	var hosts []Host
	for _, name := range []string{"DOCKER_HOST", "CONTAINER_HOST"} {
		if address := os.Getenv(name); address != "" {
			hosts = append(hosts, Host{Address: address, From: name})
		}
	}
	if hosts != nil {
		return slices.CompactFunc(hosts, func(a, b Host) bool { return a.Address == b.Address })
	}
	home, _ := os.UserHomeDir() // with none, the sockets in it are not found
	var known []string
	add := func(h Host) {
		target := h.Address
		if resolved, err := filepath.EvalSymlinks(strings.TrimPrefix(target, "unix://")); err == nil {
			target = resolved
		} else if h.From == "" && !os.IsPermission(err) {
			return
		}
		if !slices.Contains(known, target) {
			known, hosts = append(known, target), append(hosts, h)
		}
	}
	if h, ok := currentContext(home); ok {
		add(h)
	}
	runtime := os.Getenv("XDG_RUNTIME_DIR")
	if runtime == "" {
		runtime = filepath.Join(root, fmt.Sprint("run/user/", os.Getuid()))
	}
	sockets := []string{
		filepath.Join(root, "var/run/docker.sock"),
		filepath.Join(runtime, "docker.sock"),
		filepath.Join(home, ".docker/run/docker.sock"),
		filepath.Join(home, ".docker/desktop/docker.sock"),
		filepath.Join(runtime, "podman/podman.sock"),
	}
	if os.Getuid() == 0 {
		sockets = append(sockets, filepath.Join(root, "run/podman/podman.sock"))
	}
	for _, socket := range sockets {
		add(Host{Address: "unix://" + socket})
	}
	return hosts
}

// currentContext reads the files that `docker context use` writes.
func currentContext(home string) (Host, bool) {
	dir := os.Getenv("DOCKER_CONFIG")
	if dir == "" {
		dir = filepath.Join(home, ".docker")
	}
	config := struct{ CurrentContext string }{os.Getenv("DOCKER_CONTEXT")}
	if config.CurrentContext == "" {
		_ = readJSON(filepath.Join(dir, "config.json"), &config) // docker, too, goes on with the default
	}
	if config.CurrentContext == "" || config.CurrentContext == "default" {
		return Host{}, false
	}
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(config.CurrentContext)))
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	h := Host{From: "the docker context " + config.CurrentContext}
	if err := readJSON(filepath.Join(dir, "contexts/meta", key, "meta.json"), &meta); err != nil {
		h.err = fmt.Errorf("cannot be read: pick another with `docker context use`, or set DOCKER_HOST (%w)", err)
	}
	h.Address = meta.Endpoints.Docker.Host
	certs := filepath.Join(dir, "contexts/tls", key, "docker")
	if _, err := os.Stat(certs); err == nil {
		h.certs = certs
	}
	return h, true
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
