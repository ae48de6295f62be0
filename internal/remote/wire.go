package remote

import (
	"bufio"
	"encoding/json"
	"io"
	"time"

	"llmtop/internal/sample"
)

// The agent first prints a line "@llmtop agent PROTOCOL VERSION", which tells
// its output from what the login shell said. Then it sends one deflate stream
// of replies, and reads plain requests, each a line of JSON. Fields are only
// ever added, and what is unknown is skipped; any other change needs a new protocol.
const (
	marker   = "@llmtop "
	protocol = "2"
	// oldProtocol is still understood. It sent verdicts on deaths where this one sends evidence, which an old client would miss.
	oldProtocol = "1"
	maxLine     = 32 << 20
)

// Each side gives the link up when the other has been silent for its timeout.
const (
	pingEvery     = 2 * time.Second
	clientTimeout = 7 * time.Second
	agentTimeout  = 12 * time.Second
)

// Hello is the first request, which starts the samples.
type Hello struct {
	// Host is the name that the machine goes by on the asking side.
	Host     string        `json:"host"`
	Interval time.Duration `json:"interval"`
	// BandwidthGBs is the user's own figure, if one was given.
	BandwidthGBs float64 `json:"bandwidth_gbs,omitempty"`
	// Wants says what to watch. It is sent only to an agent on this machine, as it can hold keys.
	Wants json.RawMessage `json:"wants,omitempty"`
}

type request struct {
	Hello *Hello `json:"hello,omitempty"`
	// Ping is a time that means something only to the client.
	Ping time.Duration `json:"ping,omitempty"`

	// ID names a call. Call begins it, and Cancel asks it to end.
	ID     int64           `json:"id,omitempty"`
	Call   string          `json:"call,omitempty"`
	Body   json.RawMessage `json:"body,omitempty"`
	Cancel bool            `json:"cancel,omitempty"`
}

type reply struct {
	Sample *sample.Sample `json:"sample,omitempty"`
	// Pong returns a Ping, with the agent's Clock.
	Pong  time.Duration `json:"pong,omitempty"`
	Clock time.Time     `json:"clock,omitzero"`

	// Body is a call's progress, or its result where Done is set.
	ID    int64           `json:"id,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"`
	Done  bool            `json:"done,omitempty"`
	Error string          `json:"error,omitempty"`
}

// fits says whether a body leaves room in its line. A longer line ends the link.
func fits(body json.RawMessage) bool { return len(body) < maxLine-1<<16 }

// rawReply is a reply as it arrives, before its sample is parsed and checked.
type rawReply struct {
	reply
	Sample json.RawMessage `json:"sample"`
}

// eachLine decodes lines of JSON until src ends, and skips those that it cannot.
func eachLine[T any](src io.Reader, visit func(T)) error {
	lines := bufio.NewScanner(src)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		var message T
		if json.Unmarshal(lines.Bytes(), &message) == nil {
			visit(message)
		}
	}
	return lines.Err()
}
