package monitor

import (
	"fmt"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// slowerThanUsual words an event for a speed that was learnt from past requests.
func slowerThanUsual(event *Event, e Server, usual sample.BaselinePoint, speed float64, now time.Time) {
	event.Message = fmt.Sprintf("%s is %.0f%% slower since %s", e.Name, 100*(1-speed/usual.StreamTokS), since(usual.Until, now))
	event.Evidence[0] = fmt.Sprintf("usual: %.1f tok/s a stream, the median of %d replies at concurrency %d and a depth of about %d tokens",
		usual.StreamTokS, usual.Replies, usual.Concurrency, usual.Depth)
	event.Evidence = append(event.Evidence, fmt.Sprintf("it now generates %.1f tok/s a stream", speed))

	var changed []string
	version := maybe.Value(e.Version)
	if usual.Version != "" && version != "" && version != usual.Version {
		changed = append(changed, versionChange(usual.Version, version))
	}
	usual.Version = ""
	changed = append(changed, changes(usual, e)...)
	if len(changed) > 0 {
		event.Message += ": " + strings.Join(changed, "; ")
		event.Evidence = append(event.Evidence, changed...)
		event.Advice = new("Undo what changed, or run `llmtop why` to see where the time goes.")
	}
}

var buildNumber = sample.Pattern(`^b(\d+)\b`)

func versionChange(was, now string) string {
	before, after := buildNumber().FindStringSubmatch(was), buildNumber().FindStringSubmatch(now)
	if before != nil && after != nil && before[1] != after[1] {
		return "build " + before[1] + " to " + after[1]
	}
	return "version " + was + " to " + now
}

// since names a past time as people do.
func since(then, now time.Time) string {
	const week = 6 * 24 * time.Hour // on the seventh day, a weekday's name would be today's
	then = then.In(now.Location())
	switch {
	case now.Sub(then) >= week:
		return then.Format("2 January")
	case then.Day() != now.Day():
		return then.Weekday().String()
	}
	return then.Format("15:04")
}
