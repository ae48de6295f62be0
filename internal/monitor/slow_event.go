package monitor

import (
	"fmt"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
)

// event says how much slower the model is, and what has changed since it was faster.
func (c *comparison) event(now time.Time) Event {
	e := &c.entry
	event := Event{
		Kind: Slow, ServerID: &e.ID, Model: e.Model, Confidence: Certain,
		Advice: new("Nothing that llmtop can see has changed: run `llmtop why`, and look for other load, heat or swapping."),
	}
	load := fmt.Sprintf("now: concurrency %d and a depth of %d tokens", c.point.Concurrency, c.depth)
	if !c.depthKnown {
		event.Confidence = Likely
		load += " or more, as the server does not show it"
	}
	if c.point.Run == "" {
		c.belowUsual(&event, load, now)
	} else {
		c.belowSweep(&event, load)
	}
	if c.promptsHidden {
		event.Evidence = append(event.Evidence, "the server does not show short prompts, so their time is in this speed")
	}
	event.Summary = text.Clean(event.Summary)
	event.Message = c.entry.Name + " " + event.Summary
	return event
}

func (c *comparison) belowSweep(event *Event, load string) {
	best := c.point
	event.Summary = fmt.Sprintf("generates %s tok/s a stream, %s of its best %s", format.Rate(c.tokS), format.Fraction(c.share()), format.Rate(best.StreamTokS))
	event.Evidence = []string{fmt.Sprintf("best: run %s, at concurrency %d and a depth of %d tokens", best.Run, best.Concurrency, best.Depth), load}
	changed := changes(best, c.entry)
	if len(changed) > 0 {
		event.Summary += "; changed since: " + strings.Join(changed, "; ")
		event.Evidence = append(event.Evidence, changed...)
		event.Advice = new("Undo what changed, or run `llmtop bench` and `llmtop compare " + best.Run + " last` to see what it costs.")
	}
}

func (c *comparison) belowUsual(event *Event, load string, now time.Time) {
	usual := c.point
	event.Summary = fmt.Sprintf("is %s slower since %s", format.Fraction(1-c.share()), since(usual.Until, now))
	event.Evidence = []string{
		fmt.Sprintf("usual: %s tok/s a stream, the median of %d replies at concurrency %d and a depth of about %d tokens",
			format.Rate(usual.StreamTokS), usual.Replies, usual.Concurrency, usual.Depth),
		load,
		fmt.Sprintf("it now generates %s tok/s a stream", format.Rate(c.tokS)),
	}
	var changed []string
	version := maybe.Value(c.entry.Version)
	if usual.Version != "" && version != "" && version != usual.Version {
		changed = append(changed, versionChange(usual.Version, version))
	}
	usual.Version = ""
	changed = append(changed, changes(usual, c.entry)...)
	if len(changed) > 0 {
		event.Summary += ": " + strings.Join(changed, "; ")
		event.Evidence = append(event.Evidence, changed...)
		event.Advice = new("Undo what changed, or run `llmtop why` to see where the time goes.")
	}
}

var buildNumber = text.Pattern(`^b(\d+)\b`)

// versionChange gives llama.cpp's builds by their numbers. A build with no number is known by its commit.
func versionChange(was, now string) string {
	short := func(version string) string {
		match := buildNumber().FindStringSubmatch(version)
		if match == nil {
			return version
		}
		return match[1]
	}
	numbered := short(was) != was || short(now) != now
	if numbered && short(was) != short(now) {
		return "build " + short(was) + " to " + short(now)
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
