// Package sample is the schema of readings: what is recorded, and what crosses ssh.
//
// Fields are only ever added, so that old recordings keep opening. A nil pointer
// means unknown. Text is cleaned before it is put here, and no sample holds a
// key, a prompt or a reply.
package sample

import "time"

// Sample is one source's reading. Exactly one of the pointers is set; a sample
// with none is of a kind from a later release, and is skipped.
type Sample struct {
	Host string    `json:"host,omitempty"`
	Time time.Time `json:"time,omitzero"`
	// Mono counts from the host's last Start. Rates use it, as wall clocks jump.
	Mono time.Duration `json:"mono,omitempty"`
	// Server names a server within its host, and holds over restarts.
	Server string `json:"server,omitempty"`
	// Model is set where a server runs several; empty means its only one.
	Model string `json:"model,omitempty"`

	Start     *Start     `json:"start,omitempty"`
	Tick      *Tick      `json:"tick,omitempty"`
	Link      *Link      `json:"link,omitempty"`
	Machine   *Machine   `json:"machine,omitempty"`
	GPUs      *GPUs      `json:"gpus,omitempty"`
	Bandwidth *Bandwidth `json:"bandwidth,omitempty"`

	Found    *Found    `json:"found,omitempty"`
	Gone     *Gone     `json:"gone,omitempty"`
	Status   *Status   `json:"status,omitempty"`
	Asking   *Asking   `json:"asking,omitempty"`
	Activity *Activity `json:"activity,omitempty"`
	Log      *Log      `json:"log,omitempty"`
	Callers  *Callers  `json:"callers,omitempty"`
	Served   *Served   `json:"served,omitempty"`
	Usage    *Usage    `json:"usage,omitempty"`
	Shape    *Shape    `json:"shape,omitempty"`

	Death    *Death    `json:"death,omitempty"`
	Mark     *Mark     `json:"mark,omitempty"`
	Baseline *Baseline `json:"baseline,omitempty"`
}

// Start says that a collector began on the host: Mono starts again from zero.
type Start struct {
	Version  string        `json:"version,omitempty"`
	Interval time.Duration `json:"interval"`
	Booted   time.Time     `json:"booted,omitzero"`
	BootID   string        `json:"boot_id,omitempty"`
}

// Tick ends a round on the host.
type Tick struct{}

// Link is the state of the connection to a remote host.
type Link struct {
	// Problem is empty while the link is up.
	Problem string `json:"problem,omitempty"`
}

// Machine is the host's load.
type Machine struct {
	// CPUBusy and CPUTotal are cumulative, over all cores.
	CPUBusy     time.Duration `json:"cpu_busy"`
	CPUTotal    time.Duration `json:"cpu_total"`
	Cores       int           `json:"cores"`
	MemoryUsed  int64         `json:"memory_used"`
	MemoryTotal int64         `json:"memory_total"`
	SwapUsed    int64         `json:"swap_used,omitempty"`
	SwapTotal   int64         `json:"swap_total,omitempty"`
}
