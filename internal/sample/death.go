package sample

import "time"

// Death is one witness's account of a process's end. Several can tell of one
// death, and the monitor joins them.
type Death struct {
	// At is when it happened, which can be before llmtop began.
	At  time.Time `json:"at"`
	PID int       `json:"pid,omitempty"`
}
