package notify

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

var start = time.Date(2026, 12, 25, 3, 0, 0, 0, time.UTC)

func crashes(messages ...string) (s monitor.Snapshot) {
	for _, message := range messages {
		s.Events = append(s.Events, monitor.Event{Time: start, Kind: monitor.Crash, Message: message})
	}
	return s
}

// script starts a shell script that has a file's path in $0.
func script(t *testing.T, text string) (c *Command, file string, failures chan string) {
	file, failures = filepath.Join(t.TempDir(), "a file"), make(chan string, 1000)
	c, err := Start("sh -c '"+text+"' '"+file+"'", start, func(err error) { failures <- err.Error() })
	lab.Check(t, err)
	t.Cleanup(c.Close)
	return c, file, failures
}

func messages(t *testing.T, file string, last string) (list []string) {
	lab.Until(t, "the last event arrives", func() bool {
		text, _ := os.ReadFile(file)
		list = nil
		for line := range strings.Lines(string(text)) {
			var event monitor.Event
			if json.Unmarshal([]byte(line), &event) == nil {
				list = append(list, event.Message)
			}
		}
		return len(list) > 0 && list[len(list)-1] == last
	})
	return list
}

func TestNewEventsArriveInOrderAsText(t *testing.T) {
	c, file, _ := script(t, `cat >> "$0"`)
	s := crashes("last week", "$(echo run) `echo run` \"\n", "last")
	s.Events[0].Time = start.AddDate(0, 0, -7)
	c.Add(s)
	if got := messages(t, file, "last"); len(got) != 2 || got[0] != s.Events[1].Message {
		t.Errorf("got %q", got)
	}
}

func TestBlockedCommandHoldsNothingUpAndGetsTheNewestEvents(t *testing.T) {
	c, file, failures := script(t, `until [ -e "$0.go" ]; do sleep 0.05; done; cat >> "$0"`)
	for i := range 500 {
		c.Add(crashes(strconv.Itoa(i)))
	}
	lab.Check(t, os.WriteFile(file+".go", nil, 0o600))
	if got := messages(t, file, "499"); len(got) > backlog+1 {
		t.Errorf("%d events were kept", len(got))
	}
	if got := <-failures; !strings.Contains(got, "events were left out") {
		t.Errorf("reported %q", got)
	}
}

func TestFailuresAreReportedAndTheNextEventStillRuns(t *testing.T) {
	for text, want := range map[string]string{
		`echo no route, token=abcdef >&2; exit 7`: "exit status 7: no route, token=***",
		`sleep 600`:                             "stopped after 500ms",
		`head -c 9999999 /dev/zero >&2; exit 1`: "a crash event",
	} {
		c, _, failures := script(t, text)
		if text == `sleep 600` {
			c.limit = 500 * time.Millisecond
		}
		c.Add(crashes("first", "second"))
		for range 2 {
			if got := <-failures; !strings.Contains(got, want) || len(got) > 500 {
				t.Errorf("%s: reported %.600q, want %q", text, got, want)
			}
		}
	}
}

func TestCloseEndsAHungCommand(t *testing.T) {
	var reported error
	c, err := Start("sleep 600", start, func(err error) { reported = err })
	lab.Check(t, err)
	c.Add(crashes("first", "second"))
	if c.Close(); reported == nil || !strings.Contains(reported.Error(), "llmtop ends") {
		t.Errorf("reported %v", reported)
	}
}

func TestBadCommandsAreRefusedAtTheStart(t *testing.T) {
	for command, want := range map[string]string{
		" ": "no program", "cat 'open": "left open", "cat | mail": "sh -c", "cat > log": "sh -c", "no-such-program x": "not found",
	} {
		if _, err := Start(command, start, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", command, err, want)
		}
	}
}
