package systemd

import (
	"reflect"
	"testing"
	"time"

	"llmtop/internal/probe/logs"
	"llmtop/internal/sample"
)

func TestLines(t *testing.T) {
	for text, want := range map[string]struct {
		by   sample.Witness
		code int
	}{
		"a.service: Main process exited, code=dumped, status=6/ABRT":                    {sample.UnitExit, 134},
		"a.service: Main process exited, code=exited, status=1/FAILURE":                 {sample.UnitExit, 1},
		"a.service: A process of this unit has been killed by the OOM killer.":          {sample.UnitOOM, 0},
		"a.service: systemd-oomd killed some process(es) in this unit.":                 {sample.UnitOomd, 0},
		"a.service: Failed with result 'oom-kill'.":                                     {sample.UnitFailed, 0},
		"a.service: Sent signal SIGKILL to main process 153 (llama) on client request.": {sample.UnitStop, 0},
		"Stopping a.service - llama: a server...":                                       {sample.UnitStop, 0},
		"Started a.service - llama.":                                                    {sample.UnitStart, 0},
		"a.service: Sent signal SIGSTOP to main process 133 (llama) on client request.": {},
		"a.service: Failed with result 'signal'.":                                       {},
	} {
		got, _ := ReadLine(logs.Entry{From: "systemd", Text: text})
		if got.By != want.by || got.ExitCode != want.code {
			t.Errorf("%s: got %+v", text, got)
		}
		if _, taken := ReadLine(logs.Entry{From: "llama-server", Text: text}); taken {
			t.Errorf("a server that quotes %q is taken for systemd", text)
		}
	}
}

func TestPodmansEvents(t *testing.T) {
	for event, want := range map[logs.PodmanEvent]sample.Account{
		{Event: "died", ID: "c0", ExitCode: "137"}: {By: sample.ContainerExit, ExitCode: 137},
		{Event: "died", ID: "c0"}:                  {By: sample.ContainerExit},
		{Event: "kill", ID: "c0"}:                  {By: sample.ContainerStop},
		{Event: "cleanup", ID: "c0"}:               {},
		{Event: "died"}:                            {},
	} {
		got, _ := ReadPodman(logs.Entry{Podman: event})
		if got.By != want.By || got.ExitCode != want.ExitCode {
			t.Errorf("%+v: got %+v", event, got)
		}
	}
}

func TestUnits(t *testing.T) {
	const shown = `Result=oom-kill
NRestarts=2
OOMPolicy=stop
ExecMainStartTimestampMonotonic=1000000
ExecMainExitTimestampMonotonic=5000000
ExecMainCode=2
ExecMainStatus=9
ExecStart={ path=/bin/ollama ; argv[]=/bin/ollama serve ; ignore_errors=no ; start_time=[n/a] ; pid=0 ; code=(null) ; status=0/0 }
MemoryMax=infinity
Environment=OLLAMA_NUM_PARALLEL=4 "NOTE=two words"
EnvironmentFiles=/etc/default/ollama (ignore_errors=yes)
Id=ollama.service
ActiveExitTimestampMonotonic=0

Id=other.service
MemoryMax=4096
`
	zero := time.Unix(1e9, 0)
	want := Unit{
		Name: "ollama.service", Args: []string{"/bin/ollama", "serve"}, Env: []string{"OLLAMA_NUM_PARALLEL=4", "NOTE=two words"},
		HasEnvFiles: true, OOMPolicy: "stop", Result: "oom-kill", ExitCode: 137, Restarts: 2, Started: zero.Add(time.Second), Exited: zero.Add(5 * time.Second),
	}
	got := parseUnits(shown, zero)
	if len(got) != 2 || !reflect.DeepEqual(got[0], want) || got[1].MemoryMax != 4096 {
		t.Errorf("got %+v", got)
	}
}
