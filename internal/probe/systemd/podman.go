package systemd

import (
	"fmt"
	"strconv"

	"llmtop/internal/probe/logs"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// PodmanMatch selects the events that root's Podman writes to the journal, which is open to more users than its socket.
var PodmanMatch = []string{"_UID=0", "PODMAN_EVENT=start", "PODMAN_EVENT=stop", "PODMAN_EVENT=kill", "PODMAN_EVENT=died"}

var podmanEvents = map[string]sample.Witness{
	"start": sample.ContainerStart, "stop": sample.ContainerStop, "kill": sample.ContainerStop, "died": sample.ContainerExit,
}

// ReadPodman understands the entries that PodmanMatch selects.
func ReadPodman(e logs.Entry) (sample.Account, bool) {
	by, known := podmanEvents[e.Podman.Event]
	if !known || e.Podman.ID == "" {
		return sample.Account{}, false
	}
	id := text.Clean(e.Podman.ID)
	code, _ := strconv.Atoi(e.Podman.ExitCode) // Podman 4 leaves out a zero
	return sample.Account{By: by, At: e.At, ContainerID: id, ExitCode: code, Ref: fmt.Sprint(id, " ", e.At.UnixNano())}, true
}
