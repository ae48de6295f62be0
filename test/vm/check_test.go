package vm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/deaths"
	"llmtop/test/lab"
)

// truth is what guest.sh did. A stop has no cause.
type truth struct {
	cause deaths.Cause
	role  deaths.Role
	// limitMiB is set for a kill at a limit.
	limitMiB    int64
	unitStopped bool
	// advice is a part of it.
	advice string
}

var truths = map[string]truth{
	"unit-limit":            {cause: deaths.Limit, limitMiB: 64, advice: "systemctl set-property unit-limit.service MemoryMax="},
	"unit-machine":          {cause: deaths.Machine},
	"unit-oomd":             {cause: deaths.Oomd},
	"ollama-runner-limit":   {cause: deaths.Limit, limitMiB: 100, role: deaths.Runner, unitStopped: true, advice: "OOMPolicy=continue"},
	"ollama-runner-machine": {cause: deaths.Machine, role: deaths.Runner},
	"ollama-main-machine":   {cause: deaths.Machine},
	"docker-limit":          {cause: deaths.Limit, limitMiB: 64, advice: "`docker "},
	"docker-machine":        {cause: deaths.Machine},
	"docker-oomd":           {cause: deaths.Oomd},
	"docker-runner-limit":   {cause: deaths.Limit, limitMiB: 100, role: deaths.Runner},
	"docker-whole-group":    {cause: deaths.Limit, limitMiB: 100},
	"podman-limit":          {cause: deaths.Limit, limitMiB: 64, advice: "`podman "},
	"podman-machine":        {cause: deaths.Machine},
	"podman-runner-limit":   {cause: deaths.Limit, limitMiB: 100, role: deaths.Runner},
	"quadlet-limit":         {cause: deaths.Limit, limitMiB: 64, advice: "quadlet-limit.container"},
	"quadlet-machine":       {cause: deaths.Machine},
	"quadlet-oomd":          {cause: deaths.Oomd},
	"shell-machine":         {cause: deaths.Machine},
	"shell-segfault":        {cause: deaths.Segfault},

	// Another program is killed for want of memory at the moment of each of these.
	"unit-kill9":   {cause: deaths.Signal},
	"docker-kill9": {cause: deaths.Signal},
	"podman-kill9": {cause: deaths.Signal},
	"unit-restart": {}, "unit-stop": {}, "docker-restart": {}, "docker-stop": {}, "podman-stop": {}, "quadlet-stop": {}, "shell-kill": {},
}

// scenario is one run of a server, which was ended at a time.
type scenario struct {
	truth
	name         string
	at           time.Time
	port, victim int
}

func readScenarios(t *testing.T, dir string) (all []scenario) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "scenarios"))
	lab.Check(t, err)
	for line := range strings.Lines(string(text)) {
		var s scenario
		var seconds float64
		_, err := fmt.Sscan(line, &s.name, &seconds, &s.port, &s.victim)
		lab.Check(t, err)
		s.truth, s.at = truths[s.name], time.UnixMilli(int64(seconds*1000))
		all = append(all, s)
	}
	return all
}

func readLines[T any](t *testing.T, path string) (values []T) {
	t.Helper()
	text, err := os.ReadFile(path)
	lab.Check(t, err)
	for line := range strings.Lines(string(text)) {
		var value T
		lab.Check(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// scenarioOf is the name of the one that an event is about.
func scenarioOf(all []scenario, e monitor.Event) (name string) {
	p := e.PostMortem
	for _, s := range all {
		named := maybe.Value(p.Container) == s.name || maybe.Value(p.Unit) == s.name+".service"
		onItsPort := strings.HasSuffix(maybe.Value(e.ServerID), fmt.Sprint("/", s.port))
		switch {
		case maybe.Value(p.PID) == s.victim, p.Earliest != nil && (named || onItsPort):
			return s.name
		case e.Time.After(s.at.Add(-time.Second)):
			name = s.name
		}
	}
	return name
}

// sight is how llmtop came to know of the deaths.
type sight bool

const (
	watched sight = true
	traced  sight = false
)

// check wants one event for each death, and none for a stop.
func check(t *testing.T, all []scenario, user string, how sight, events []monitor.Event) {
	t.Helper()
	lastWord := map[string]monitor.Event{}
	for _, e := range events {
		lastWord[e.ID] = e
	}
	told := map[string][]monitor.Event{}
	for _, e := range lastWord {
		if e.IsDeath() {
			name := scenarioOf(all, e)
			told[name] = append(told[name], e)
		}
	}
	if len(told[""]) > 0 {
		t.Errorf("deaths before the first: %+v", told[""])
	}
	for _, s := range all {
		var said []string
		for _, e := range told[s.name] {
			said = append(said, fmt.Sprintf("%s %q", e.Time.Format("15:04:05.0"), e.Message))
		}
		t.Log(s.name, said)
		if fault := s.fault(user, how, told[s.name]); fault != "" {
			t.Errorf("%s: %s: %s", s.name, fault, said)
		}
	}
}

// fault says what is wrong with the events of a scenario, if anything.
func (s scenario) fault(user string, how sight, events []monitor.Event) string {
	switch {
	case len(events) > 1:
		return "more than one event"
	case len(events) == 0 && s.leavesEvidence(user, how):
		return "no event"
	case len(events) == 0:
		return ""
	}
	e, p := events[0], events[0].PostMortem
	notKnown := p.Cause == deaths.Unknown || p.Cause == deaths.Memory && s.cause.IsOOM()
	switch {
	case s.cause == "":
		return "a stop is no death"
	case notKnown && user == plain:
		return ""
	case p.Cause != s.cause:
		return fmt.Sprintf("the cause is %s, not %s", s.cause, p.Cause)
	case user != plain && e.Confidence != monitor.Certain:
		return "not certain"
	case (p.Role == deaths.Runner) != (s.role == deaths.Runner), p.Role == deaths.Bystander:
		return "the wrong victim"
	case s.limitMiB != 0 && maybe.Value(p.LimitBytes) != s.limitMiB<<20:
		return "the wrong limit"
	case how == watched && maybe.Value(p.State) == monitor.Loading:
		return "it had loaded"
	case how == watched && s.role == deaths.Runner && maybe.Value(e.Model) != "tiny:latest":
		return "the wrong model, " + maybe.Value(e.Model)
	case p.UnitStopped != s.unitStopped:
		return "wrong about the unit's stop"
	case s.cause == deaths.Machine && strings.Contains(maybe.Value(e.Advice), "400 MiB were free"):
		return "its limit is taken for free memory"
	case s.cause == deaths.Limit && !strings.Contains(maybe.Value(e.Advice), " limit, as in ") && !strings.Contains(s.name, "quadlet"):
		return "no step raises the limit: " + maybe.Value(e.Advice)
	case !strings.Contains(maybe.Value(e.Advice), s.advice):
		return fmt.Sprintf("the advice %q lacks %q", maybe.Value(e.Advice), s.advice)
	}
	return ""
}

// leavesEvidence reports whether the machine shows a user anything that tells this death from a stop.
func (s scenario) leavesEvidence(user string, how sight) bool {
	switch {
	case s.cause == "":
		return false
	case how == traced && user == plain: // only systemd still speaks of a server that has gone
		return s.unitStopped
	case how == traced: // an old exit code does not tell a crash from a stop
		return s.cause != deaths.Signal
	case user == plain:
		return s.cause.IsOOM()
	}
	return true
}

// checkRepeats wants an event to come again only with another kind, confidence or cause.
func checkRepeats(t *testing.T, events []monitor.Event) {
	t.Helper()
	for i, e := range events {
		for _, before := range slices.Backward(events[:i]) {
			if before.ID != e.ID {
				continue
			}
			sameCause := e.PostMortem == nil || e.PostMortem.Cause == before.PostMortem.Cause
			unchanged := e.Kind == before.Kind && e.Confidence == before.Confidence && sameCause
			if unchanged || maybe.Value(e.Was) != before.Kind {
				t.Errorf("%q came again as %q", before.Message, e.Message)
			}
			break
		}
	}
}

// checkDelays wants each OOM kill told within two seconds.
func checkDelays(t *testing.T, snapshots []monitor.Snapshot) {
	t.Helper()
	for _, s := range snapshots {
		for _, e := range s.Events {
			if delay := s.Time.Sub(e.Time); e.Kind == monitor.OOMKill && e.Was == nil && delay > 2*time.Second {
				t.Errorf("%q came after %v", e.Message, delay)
			}
		}
	}
}
