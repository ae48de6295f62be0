package session

import (
	"fmt"
	"strings"
	"testing"

	"llmtop/internal/monitor"
)

func TestAFarHostsServersAreSweptOnlyWhenNamed(t *testing.T) {
	both := []monitor.Server{{ID: "gpu/8080", Host: "gpu"}, {ID: "gpu/11434", Host: "gpu"}}
	for _, c := range []struct {
		servers    []monitor.Server
		args, want string
	}{
		{both[:1], "ssh://gpu", "[gpu/8080] <nil>"},
		{both, "ssh://gpu/", "name the ones to sweep, as in ssh://gpu/8080, ssh://gpu/11434"},
		{both, "ssh://me@gpu:22/11434", "[gpu/11434] <nil>"},
		{both, "ssh://gpu/11434 ssh://gpu/8080/", "[gpu/8080 gpu/11434] <nil>"},
		{both, "ssh://gpu/9", `found no server "9" there`},
	} {
		targets, picked := CutFarServers(strings.Fields(c.args))
		ids, err := chooseServers(monitor.Snapshot{Servers: c.servers}, true, picked, func(string) bool { return true })
		if got := fmt.Sprint(ids, err); !strings.Contains(got, c.want) || strings.Count(strings.TrimSuffix(targets[0], "/"), "/") != 2 {
			t.Errorf("%s: got %s from %s, want %s", c.args, got, targets, c.want)
		}
	}
}
