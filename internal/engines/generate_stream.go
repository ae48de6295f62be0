package engines

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"llmtop/internal/text"
)

// ErrEndedEarly is the error of a stream that stops before its reply is complete.
var ErrEndedEarly = errors.New("the stream ended before the reply did")

// StreamError is an error that a server sent in place of the next piece of a reply.
type StreamError struct{ Message string }

func (e *StreamError) Error() string { return "error in the stream: " + e.Message }

// Servers share no code for a prompt that is too long, only these words.
var tooLong = text.Pattern(`(?i)exceeds? the (available |model's )?(maximum )?context|maximum context length|longer than the (model's )?context`)

// TooLong reports whether a server refused a request because it does not fit the context.
func TooLong(err error) bool {
	status, refused := errors.AsType[*StatusError](err)
	if refused {
		return status.Code/100 == 4 && tooLong().MatchString(status.Message)
	}
	inStream, failed := errors.AsType[*StreamError](err)
	return failed && tooLong().MatchString(inStream.Message)
}

// Stream posts a request, and hands each JSON object of the reply to chunk until
// the reply ends. It reads server-sent events and JSON lines alike.
func Stream[Request any](ctx context.Context, c *Client, path string, request Request, chunk func(Chunk) error) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	resp, err := c.Do(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return &ReplyError{path + " is a web page, not an inference server's reply"}
	}
	// A last chunk can repeat the whole prompt.
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, MaxReply)
	for lines.Scan() {
		line := lines.Bytes()
		// Older llama-servers send an error as a field of its own.
		line, failed := bytes.CutPrefix(line, []byte("error:"))
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("data:")))
		switch {
		case string(line) == "[DONE]":
			return nil
		case !failed && !bytes.HasPrefix(line, []byte("{")): // a comment or an event's name
		case failed || Chunk(line).Has(`"error"`):
			return &StreamError{c.streamError(line)}
		default:
			if err := chunk(line); err != nil {
				return err
			}
		}
	}
	switch err := lines.Err(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, bufio.ErrTooLong):
		return &ReplyError{path + " sends a line of more than 32 MiB"}
	case err != nil && !errors.Is(err, io.EOF):
		return ErrEndedEarly
	}
	return nil
}

func (c *Client) streamError(line []byte) string {
	if message := errorMessage(line); message != "" {
		return c.Scrub(message)
	}
	return "it has no message"
}

// Chunk is one JSON object of a stream, valid until the next is read.
type Chunk []byte

// Has reports whether a key, given in its quotes, has a value at any depth other
// than null, false, "" or []. Most chunks need no more than this, and decoding
// each would cost a fast sweep more than reading it does. A quote within a
// string is escaped, so text cannot pass for a key.
func (c Chunk) Has(key string) bool {
	for rest := []byte(c); ; {
		// Quotes are too common to search for.
		i := bytes.Index(rest, []byte(key[1:]))
		if i < 0 {
			return false
		}
		whole := i > 0 && rest[i-1] == '"'
		rest = rest[i+len(key)-1:]
		value, isKey := bytes.CutPrefix(skipSpaces(rest), []byte(":"))
		value = skipSpaces(value)
		if whole && isKey && len(value) > 1 {
			switch string(value[:2]) {
			case "nu", "fa", `""`, "[]":
			default:
				return true
			}
		}
	}
}

func skipSpaces(b []byte) []byte {
	for len(b) > 0 && b[0] == ' ' {
		b = b[1:]
	}
	return b
}

// Decode reads a whole chunk.
func Decode[T any](c Chunk) (T, error) {
	var v T
	if err := json.Unmarshal(c, &v); err != nil {
		return v, &ReplyError{"the stream holds broken JSON: " + text.Clean(err.Error())}
	}
	return v, nil
}

// Wants reports whether a reply has less text than the request would keep.
func (r Request) Wants(reply *Reply) bool {
	// Four bytes hold any character.
	return len(reply.Text) < 4*r.Keep
}
