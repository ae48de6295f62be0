// Package remote watches other machines through the system's ssh: it runs a
// hidden `llmtop agent` there, which sends samples and takes commands.
package remote

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"llmtop/internal/text"
)

// Target is a machine to reach with ssh. User and Port may be empty.
type Target struct {
	// Name is what its samples and server ids go by.
	Name             string
	User, Host, Port string
}

// ssh puts these into ProxyCommand and Match exec lines, which a shell runs.
var (
	safeHost = text.Pattern(`^\w[\w.+-]*$`)
	safeUser = text.Pattern(`^\w[\w.+@-]*$`)
)

// IsTarget says whether s is meant for ssh.
func IsTarget(s string) bool { return strings.HasPrefix(strings.ToLower(s), "ssh://") }

// ParseTargets reads targets of the form ssh://[user@]host[:port], and drops
// repeats. Each is named by its host, or by its whole address where that name would be ambiguous.
func ParseTargets(args []string, taken string) ([]Target, error) {
	var targets []Target
	seen, uses := map[Target]bool{}, map[string]int{taken: 1}
	for _, arg := range args {
		t, ok := parseTarget(arg)
		if !ok {
			return nil, fmt.Errorf("%q is not an ssh target: write ssh://[user@]host[:port], with no password, and names of letters, digits, dots and dashes", text.Scrub(arg))
		}
		if !seen[t] {
			seen[t] = true
			uses[t.Host]++
			targets = append(targets, t)
		}
	}
	for i, t := range targets {
		name := t.Host
		if uses[t.Host] > 1 && t.Port != "" {
			name = net.JoinHostPort(name, t.Port)
		}
		if uses[t.Host] > 1 && t.User != "" {
			name = t.User + "@" + name
		}
		if name == taken {
			name = "ssh:" + name
		}
		targets[i].Name = name
	}
	return targets, nil
}

func parseTarget(arg string) (Target, bool) {
	u, err := url.Parse(arg)
	if err != nil || !IsTarget(arg) || strings.Trim(u.Path, "/") != "" || strings.ContainsAny(arg, "?#") {
		return Target{}, false
	}
	t := Target{User: u.User.Username(), Host: u.Hostname(), Port: u.Port()}
	_, hasPassword := u.User.Password()
	unsafeUser := u.User != nil && !safeUser().MatchString(t.User)
	if hasPassword || unsafeUser {
		return t, false
	}
	port, err := strconv.ParseUint(t.Port, 10, 16)
	isPort := err == nil && port != 0
	if t.Port != "" && !isPort {
		return t, false
	}
	if addr, err := netip.ParseAddr(t.Host); err == nil {
		return t, addr.Zone() == "" || safeHost().MatchString(addr.Zone())
	}
	return t, safeHost().MatchString(t.Host)
}
