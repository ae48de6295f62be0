package discover

import (
	"strings"
	"testing"

	"llmtop/internal/probe/cgroup"
)

func TestSystemContainersAreNamedByTheirCgroup(t *testing.T) {
	for group, want := range map[string]string{
		"/lxc/101/ns/system.slice/ollama.service":          "lxc 101",
		"/lxc.payload.gpu-box/system.slice/ollama.service": "lxc gpu-box",
		"/machine.slice/systemd-nspawn@ai.service/payload": "nspawn ai",
		`/machine.slice/machine-my\x2dai.scope/payload`:    "machine my-ai",
		"/lxc.monitor.gpu-box":                             " ",
		"/system.slice/ollama.service":                     " ",
	} {
		if kind, name := guestOf(group); kind+" "+name != want {
			t.Errorf("%s is %q %q, want %q", group, kind, name, want)
		}
	}
}

func TestQuadletsContainerIsPodmans(t *testing.T) {
	id := strings.Repeat("5e", 32)
	group := cgroup.Group{Path: "/system.slice/llm.service/libpod-payload-" + id}
	scope := Scope{Group: group, ContainerID: cgroup.ContainerID(group.Path)}
	if scope.ContainerID != id || scope.runtime() != "podman" {
		t.Errorf("it is %q of %s", scope.ContainerID, scope.runtime())
	}
}
