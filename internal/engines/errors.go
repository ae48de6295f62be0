package engines

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"

	"llmtop/internal/text"
)

var errUnfinished = errors.New("begins a reply but does not finish it")

// StatusError is a reply with a status other than 200.
type StatusError struct {
	Code int
	// Message is the server's own, if it sent one as JSON.
	Message string
	// Basic is set when the server asks for a user and a password.
	Basic bool
}

func (e *StatusError) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
	}
	return fmt.Sprintf("HTTP %d: %s", e.Code, e.Message)
}

// ReplyError is a reply that cannot be used.
type ReplyError struct{ Reason string }

func (e *ReplyError) Error() string { return e.Reason }

// Code is the HTTP status behind err, or zero.
func Code(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Denied reports whether the server wants a key, or another one.
func Denied(err error) bool {
	return Code(err) == http.StatusUnauthorized || Code(err) == http.StatusForbidden
}

// Absent reports whether the server does not serve what was asked for.
func Absent(err error) bool {
	switch Code(err) {
	case http.StatusNotFound, http.StatusNotImplemented, http.StatusMethodNotAllowed:
		return true
	}
	return false
}

// errorMessage finds the message in a JSON error body, in any engine's form.
func errorMessage(body []byte) string {
	var reply struct {
		Error   json.RawMessage `json:"error"`
		Message string          `json:"message"`
	}
	if json.Unmarshal(body, &reply) != nil {
		return ""
	}
	var text string
	if json.Unmarshal(reply.Error, &text) == nil && text != "" {
		return text
	}
	if reply.Message == "" && len(reply.Error) > 0 {
		_ = json.Unmarshal(reply.Error, &reply) // an error of another shape has no message
	}
	return reply.Message
}

// Explain names the cause of a failed request in a few words, and the way out.
func (c *Client) Explain(err error) string {
	var dns *net.DNSError
	var cert *tls.CertificateVerificationError
	status, _ := errors.AsType[*StatusError](err)
	wantsLogin := Denied(err) && status.Basic
	switch {
	case wantsLogin && !c.hasLogin():
		return fmt.Sprintf("wants a user and a password (HTTP %d): put them in the config file, or write USER:PASSWORD@ before its host", Code(err))
	case wantsLogin:
		return fmt.Sprintf("refuses the user or the password (HTTP %d)", Code(err))
	case Denied(err) && c.hasLogin():
		return fmt.Sprintf("refuses the user and the password (HTTP %d): if it wants an API key, give that alone", Code(err))
	case Denied(err) && c.Key == "":
		return fmt.Sprintf("wants an API key (HTTP %d): name it as a target and set LLMTOP_API_KEY or pass --api-key", Code(err))
	case Denied(err):
		return fmt.Sprintf("refuses the API key (HTTP %d): check LLMTOP_API_KEY, --api-key or the config file", Code(err))
	case errors.Is(err, errUnfinished):
		return errUnfinished.Error()
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused: nothing listens there"
	case errors.Is(err, os.ErrNotExist):
		return "no such socket"
	case errors.Is(err, os.ErrPermission):
		return "no permission to connect: run llmtop as the socket's owner, or let your user write to the socket"
	case errors.As(err, &dns):
		return "cannot look up the name " + text.Clean(dns.Name)
	case errors.Is(err, context.DeadlineExceeded), os.IsTimeout(err):
		return "does not answer"
	case errors.As(err, &cert):
		return "its TLS certificate is not trusted: set SSL_CERT_FILE, or pass --insecure"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "does not speak TLS: use http://"
	case strings.Contains(err.Error(), "malformed HTTP"): // net/http has no type for it
		return "answers, but not in HTTP: check the port"
	case Code(err) == http.StatusNotFound && strings.HasSuffix(err.Error(), http.StatusText(http.StatusNotFound)):
		return "HTTP 404 Not Found: check the path, which must be that of the server's root"
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return "closes the connection without a reply: if it speaks TLS, use https://"
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return c.Scrub(err.Error())
}
