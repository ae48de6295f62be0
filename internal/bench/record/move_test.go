package record

import (
	"encoding/json"
	"strings"
	"testing"

	"llmtop/internal/monitor"
)

func TestAMovedRunHasNoIDOfItsOldHost(t *testing.T) {
	who := Subject{ServerID: "vm//run/llama.sock"}
	run := Run{
		Setups: []Setup{{Subject: who}}, Steps: []Step{{Subject: who}}, Ranking: []Rank{{Subject: who}},
		Objectives: []Objective{{Subject: who}}, Events: []monitor.Event{{Host: "vm", ServerID: &who.ServerID}},
	}
	run.MoveTo("gpu")
	saved, _ := json.Marshal(run)
	if strings.Contains(string(saved), "vm") || strings.Count(string(saved), `"gpu//run/llama.sock"`) != 5 {
		t.Errorf("got %s", saved)
	}
}
