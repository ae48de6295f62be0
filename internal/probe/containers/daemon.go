// Package containers reads from Docker and Podman daemons. It never changes anything in them.
package containers

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/moby/client"
)

// timeout bounds each question to a daemon; streams have none.
const timeout = 5 * time.Second

// Daemon is a client of one daemon.
type Daemon struct {
	Host
	api *client.Client
}

// Open makes no connection yet.
func Open(h Host) (*Daemon, error) {
	if h.err != nil {
		return nil, h.err
	}
	if strings.HasPrefix(h.Address, "ssh://") {
		return nil, errors.New("is behind ssh: watch that machine with `llmtop ssh://HOST`")
	}
	secure := client.WithTLSClientConfigFromEnv()
	if h.certs != "" {
		secure = client.WithTLSClientConfig(present(h.certs, "ca.pem"), present(h.certs, "cert.pem"), present(h.certs, "key.pem"))
	}
	options := []client.Opt{client.WithHost(h.Address), client.WithUserAgent("llmtop")}
	if !strings.HasPrefix(h.Address, "unix://") {
		options = append([]client.Opt{secure}, options...)
	}
	api, err := client.New(options...)
	if err != nil {
		return nil, fmt.Errorf("cannot be used (%w): write it as unix:///path or tcp://host:port", err)
	}
	return &Daemon{Host: h, api: api}, nil
}

func present(dir, name string) string {
	if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
		return ""
	}
	return filepath.Join(dir, name)
}

// Close drops idle connections.
func (d *Daemon) Close() error { return d.api.Close() }

// Machine is the name of the machine that publishes the daemon's ports; empty for this one.
func (h Host) Machine() string {
	u, err := url.Parse(h.Address)
	if err != nil || u.Scheme == "unix" || u.Hostname() == "localhost" || u.Hostname() == "127.0.0.1" || u.Hostname() == "::1" {
		return ""
	}
	return u.Hostname()
}

// Ping checks that the daemon answers, and returns the version of the API that both speak.
func (d *Daemon) Ping(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := d.api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true, ForceNegotiate: true})
	return d.api.ClientVersion(), err
}

// ClearsOOMKilled reports whether a container's flag is about its present run. Docker 20.10 keeps the last run's.
func (d *Daemon) ClearsOOMKilled() bool { return d.api.ClientVersion() > "1.41" }

// CountsOnlyLimits reports whether an oom event or OOMKilled always means that the container's
// limit was reached. That is so on cgroup v1; on v2 they also come when the machine runs out.
func (d *Daemon) CountsOnlyLimits(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := d.api.Info(ctx, client.InfoOptions{})
	return strings.TrimPrefix(reply.Info.CgroupVersion, "v") == "1", err
}

// LingerAdvice follows advice to join a group: a user's manager that lingers keeps its old groups.
const LingerAdvice = "; for llmtop's user service, also run: sudo systemctl restart user@$UID"

// Explain names the cause of a daemon's failure, and the way out.
func (h Host) Explain(err error) string {
	name, start := "Docker", "systemctl start docker"
	if strings.Contains(h.Address, "podman") {
		name, start = "Podman", "systemctl --user start podman.socket"
	}
	where := strings.TrimSpace(name + " at " + h.Address)
	if h.From != "" {
		where += " (from " + h.From + ")"
	}
	switch {
	case strings.Contains(err.Error(), "permission denied"): // the client does not wrap the cause
		return where + " denies access: join the socket's group (sudo usermod -aG docker $USER) and log in again" + LingerAdvice
	case errors.Is(err, context.DeadlineExceeded):
		return where + " does not answer: restart it (" + strings.Replace(start, "start", "restart", 1) + ")"
	case client.IsErrConnectionFailed(err) && !strings.Contains(strings.ToLower(err.Error()), "tls"):
		return where + " is not running: start it (" + start + "), or correct DOCKER_HOST"
	}
	return where + ": " + err.Error()
}
