package session

import (
	"testing"

	"llmtop/internal/bench/record"
)

func TestAFarRunsMessagesUseThisMachinesNames(t *testing.T) {
	run := record.Run{Error: new("vm/8080: the ceiling of vm/8080 in /srv/vm/8080, and vm/80801")}
	if rename(&run, []string{"gpu/8080"}, "vm", "gpu"); *run.Error != "gpu/8080: the ceiling of gpu/8080 in /srv/vm/8080, and vm/80801" {
		t.Errorf("got %q", *run.Error)
	}
}
