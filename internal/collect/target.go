package collect

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"llmtop/internal/sample"
)

// Target is a server that the user named.
type Target struct {
	// Name is from the config file, and can be empty.
	Name string
	// URL is its base, with no trailing slash: http, https, unix, docker or ssh.
	URL      string
	Key      string
	Insecure bool
}

var (
	hostName      = sample.Pattern(`^[A-Za-z0-9_]([A-Za-z0-9_.-]*)$`)
	containerName = sample.Pattern(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
)

// ParseTarget turns any of the ways to name a server into its base URL.
func ParseTarget(text string) (string, error) {
	base, err := parseTarget(strings.TrimSpace(text))
	if err != nil {
		shown, _, _ := strings.Cut(text, "?")
		if at := strings.LastIndexByte(shown, '@'); at >= 0 {
			shown = "..." + shown[at:]
		}
		return "", fmt.Errorf("bad target %q: %w", sample.Scrub(shown), err)
	}
	return base, nil
}

var errForms = errors.New("write 8080, host:8080, a URL, unix:///path, docker://NAME or ssh://host")

func parseTarget(text string) (string, error) {
	scheme, rest, given := strings.Cut(text, "://")
	if !given {
		scheme, rest = "http", text
		if port, _, _ := strings.Cut(rest, "/"); port != "" && strings.Trim(port, "0123456789") == "" {
			rest = ":" + rest
		}
	}
	if sample.Clean(rest) != rest {
		return "", errors.New("it is too long, or holds control characters")
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "http", "https":
		return parseHTTP(scheme, rest, given)
	case "unix":
		if !strings.HasPrefix(rest, "/") || rest == "/" {
			return "", errors.New("a socket needs its whole path, as in unix:///run/llama.sock")
		}
	case "docker":
		if rest = strings.TrimSuffix(rest, "/"); !containerName().MatchString(rest) {
			return "", errors.New("write docker://NAME with a container's name or id")
		}
	case "ssh": // checked where it is dialled
	default:
		return "", errForms
	}
	return scheme + "://" + rest, nil
}

func parseHTTP(scheme, rest string, schemeGiven bool) (string, error) {
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Host == "" {
		return "", errForms
	}
	host, port := strings.ToLower(u.Hostname()), u.Port()
	address, notIP := netip.ParseAddr(host)
	number, badPort := strconv.ParseUint(port, 10, 16)
	switch {
	case u.User != nil:
		return "", errors.New("a password in a URL is not sent: use --api-key or the config file")
	case u.RawQuery != "" || u.Fragment != "":
		return "", errors.New("give the server's base URL, with no ? or #")
	case port == "" && !schemeGiven:
		return "", fmt.Errorf("it has no port: %w", errForms)
	case port != "" && (badPort != nil || number == 0), strings.HasSuffix(u.Host, ":"):
		return "", errors.New("a port is from 1 to 65535")
	case host == "" || address.IsUnspecified():
		host = "127.0.0.1"
	case notIP != nil && !hostName().MatchString(host), strings.Contains(host, ":") && !strings.HasPrefix(u.Host, "["):
		return "", errForms
	}
	if strings.Contains(host, ":") {
		host = "[" + strings.ReplaceAll(host, "%", "%25") + "]"
	}
	if port != "" {
		host += ":" + strconv.FormatUint(number, 10)
	}
	return scheme + "://" + host + prefixOf(u.EscapedPath(), number), nil
}

// prefixOf takes off the endpoint of a URL that was copied from a client's settings.
func prefixOf(path string, port uint64) string {
	path = strings.TrimRight(path, "/")
	if path == "/api" && port == 11434 { // Ollama's base URL; elsewhere it is a prefix like any other
		return ""
	}
	for _, endpoint := range []string{"/v1", "/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/models", "/api/chat", "/api/generate"} {
		if prefix, ok := strings.CutSuffix(path, endpoint); ok {
			return prefix
		}
	}
	return path
}

// Same reports whether two targets are one server, as 8080 and localhost:8080 are.
func (t Target) Same(other Target) bool {
	spelt := func(url string) string { return strings.Replace(url, "://localhost:", "://127.0.0.1:", 1) }
	return spelt(t.URL) == spelt(other.URL)
}

// place is where a base URL leads.
type place struct {
	host, prefix, socket string
	port                 int
}

func placeOf(base string) place {
	if socket, ok := strings.CutPrefix(base, "unix://"); ok {
		return place{socket: socket}
	}
	u, err := url.Parse(base)
	if err != nil {
		return place{}
	}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		if port = 80; u.Scheme == "https" {
			port = 443
		}
	}
	return place{host: u.Hostname(), port: port, prefix: u.Path}
}

func (p place) loopback() bool {
	address, _ := netip.ParseAddr(p.host)
	return p.host == "localhost" || address.IsLoopback()
}

// key is short for the usual address: only the port.
func (p place) key() string {
	switch {
	case p.socket != "":
		return strings.TrimPrefix(p.socket, "/")
	case p.host == "127.0.0.1" || p.host == "localhost":
		return strconv.Itoa(p.port) + p.prefix
	}
	return net.JoinHostPort(p.host, strconv.Itoa(p.port)) + p.prefix
}

// label is how a server's name tells where it is.
func (p place) label() string {
	if p.socket != "" {
		return p.socket[strings.LastIndexByte(p.socket, '/')+1:]
	}
	if p.host == "127.0.0.1" || p.host == "localhost" {
		return ":" + p.key()
	}
	return p.key()
}
