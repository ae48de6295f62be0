package discover

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/text"
)

// Target is a server that the user named.
type Target struct {
	// Name is from the config file, and can be empty.
	Name string
	// URL is its base, with no trailing slash: http, https, unix, docker or ssh.
	URL string
	Key string
	// User and Password are for HTTP Basic authentication. Like Key, they are never shown.
	User, Password string
	Insecure       bool
}

// endpoint is how to be let in at the target's URL.
func (t Target) endpoint() engines.Endpoint {
	return engines.Endpoint{URL: t.URL, Key: t.Key, User: t.User, Password: t.Password, Insecure: t.Insecure}
}

// FromEnvironment lists the servers that engines' own variables point their clients to.
func FromEnvironment(all []engines.Engine, getenv func(name string) string) ([]Target, error) {
	var targets []Target
	for _, engine := range all {
		hinter, ok := engine.(engines.Hinter)
		if !ok {
			continue
		}
		variable := hinter.AddressVariable()
		value := getenv(variable)
		if value == "" {
			continue
		}
		target, err := ParseTarget(hinter.AddressURL(value))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", variable, err)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

var (
	hostName      = text.Pattern(`^[A-Za-z0-9_]([A-Za-z0-9_.-]*)$`)
	containerName = text.Pattern(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
)

// ParseTarget reads any of the ways to name a server. A user and a password are taken out of its URL.
func ParseTarget(raw string) (Target, error) {
	target, err := parseTarget(strings.TrimSpace(raw))
	if err != nil {
		return Target{}, fmt.Errorf("bad target %q: %w", text.Scrub(withoutSecrets(raw)), err)
	}
	return target, nil
}

// withoutSecrets leaves out what can be a password or a query.
func withoutSecrets(text string) string {
	beforeQuery, _, _ := strings.Cut(text, "?")
	at := strings.LastIndexByte(text, '@')
	switch {
	case at < 0:
		return beforeQuery
	case at < len(beforeQuery):
		return "..." + beforeQuery[at:]
	}
	return "..."
}

func parseTarget(text string) (Target, error) {
	scheme, rest, given := strings.Cut(text, "://")
	if !given {
		scheme, rest = "http", text
	}
	overHTTP := strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")
	at := strings.LastIndexByte(rest, '@')
	if !overHTTP || at < 0 {
		base, err := baseURL(text)
		return Target{URL: base}, err
	}
	login, address := rest[:at], rest[at+1:]
	// After one of these the @ could be part of the path or the query. A wrong guess would send a secret to another host.
	if strings.ContainsAny(login, "/?#") {
		return Target{}, errors.New("write / ? and # in a password as %2F %3F and %23, and @ in a path as %40")
	}
	user, password, _ := strings.Cut(login, ":")
	user, badUser := url.PathUnescape(user)
	password, badPassword := url.PathUnescape(password)
	if badUser != nil || badPassword != nil {
		return Target{}, errors.New("write % in a user or a password as %25")
	}
	if given {
		address = scheme + "://" + address
	}
	base, err := baseURL(address)
	return Target{URL: base, User: user, Password: password}, err
}

var errForms = errors.New("write 8080, host:8080, a URL, unix:///path, docker://NAME or ssh://host")

func baseURL(raw string) (string, error) {
	scheme, rest, given := strings.Cut(raw, "://")
	if !given {
		scheme, rest = "http", raw
		port, _, _ := strings.Cut(rest, "/")
		if port != "" && strings.Trim(port, "0123456789") == "" {
			rest = ":" + rest
		}
	}
	if text.Clean(rest) != rest {
		return "", errors.New("it is too long, or holds control characters")
	}
	scheme = strings.ToLower(scheme)
	switch scheme {
	case "http", "https":
		return parseHTTP(scheme, rest, given)
	case "unix":
		if !strings.HasPrefix(rest, "/") || rest == "/" {
			return "", errors.New("a socket needs its whole path, as in unix:///run/llama.sock")
		}
	case "docker":
		rest = strings.TrimSuffix(rest, "/")
		if !containerName().MatchString(rest) {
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
	outOfRange := badPort != nil || number == 0
	switch {
	case u.RawQuery != "" || u.Fragment != "":
		return "", errors.New("give the server's base URL, with no ? or #")
	case port == "" && !schemeGiven:
		return "", fmt.Errorf("it has no port: %w", errForms)
	case port != "" && outOfRange, strings.HasSuffix(u.Host, ":"):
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
	return scheme + "://" + host + engines.BasePath(u.EscapedPath(), int(number)), nil
}

// Same reports whether two targets are one server, as 8080 and localhost:8080 are.
func (t Target) Same(other Target) bool {
	spelt := func(url string) string { return strings.Replace(url, "://localhost:", "://127.0.0.1:", 1) }
	return spelt(t.URL) == spelt(other.URL)
}
