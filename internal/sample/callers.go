package sample

// Callers is what the connections to a server's port carry. It is sent when that changes or a call still waits,
// and lists every call under way: one that is no longer listed has lost its connection,
// or was followed by another on it. Its keys are short, as a history holds several for each request.
type Callers struct {
	Calls []Call `json:"calls,omitempty"`
	// Unlisted counts the waiting calls that there was no room for.
	Unlisted int64 `json:"unlisted,omitempty"`
	// ReadMs is how long before the sample's time the connections were read. Naming their callers comes between.
	ReadMs int64 `json:"read,omitempty"`
	// SinceMs is how long ago the connections were last read. It is set where a call has In or Out.
	SinceMs int64 `json:"since,omitempty"`
}

// Call is one request and its reply, as the counters of a TCP connection show them. Their text is never read.
type Call struct {
	// ID grows with each call to a server.
	ID    int64     `json:"i"`
	Phase CallPhase `json:"s"`
	// Name is the caller's program, else its container, its user or its address.
	// Address is empty for 127.0.0.1, and PID is zero where unknown.
	Name    string `json:"n,omitempty"`
	Address string `json:"a,omitempty"`
	PID     int    `json:"p,omitempty"`
	// ArrivedMs is how long before the sample's time the request's last byte came.
	// SentMs is the same for the reply's latest byte, once there is one.
	ArrivedMs int64 `json:"t,omitempty"`
	SentMs    int64 `json:"r,omitempty"`
	// Bytes is the size of the request, with any before it since the last reading.
	Bytes int64 `json:"b,omitempty"`
	// In and Out count the connection's segments since the last reading, where those can have
	// carried more requests than this one. Out is zero if it includes the end of an older reply.
	In  int64 `json:"in,omitempty"`
	Out int64 `json:"out,omitempty"`
}

// CallPhase is how far a call has come.
type CallPhase string

// The phases of a call.
const (
	// CallWaiting has had no byte of a reply.
	CallWaiting CallPhase = "wait"
	// CallUnsure came in the same tick of the kernel's clock as the last byte out.
	// It is waiting if that byte ended an earlier reply, and answered if not.
	CallUnsure CallPhase = "unsure"
	// CallOpened has had a few bytes: the headers of a stream, or a small reply.
	CallOpened CallPhase = "open"
	// CallStreaming is getting its reply piece by piece.
	CallStreaming CallPhase = "stream"
	// CallAnswered has had a reply that stopped. It is listed once, and again if the reply goes on.
	CallAnswered CallPhase = "done"
	// CallConnected is a connection whose counters cannot be read: it may be idle.
	CallConnected CallPhase = "connected"
)

// PollSegmentSize is the largest TCP segment that llmtop accepts on a connection for its polls.
// No link has this size, and both ends of a connection show it. So any llmtop can tell any
// other's polls from callers, whichever user or host they come from.
const PollSegmentSize = 1399
