package deaths

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/sample"
)

const (
	maxEntries = 4096
	maxTold    = 1024
)

// Judge holds one host's recent evidence. Whenever more comes, it judges all of it anew, so
// the order in which the sources answer does not matter. Its zero value is ready.
type Judge struct {
	// Fullness says how full memory was in the last reading of a server before a time. It may be nil.
	Fullness func(key string, before time.Time) Fullness

	entries  []*entry
	subjects []*subject
	// setting has the flags of the latest sample.
	setting sample.Death
	told    []*told
	// held has the keys of the servers whose deaths are kept back for more evidence.
	held map[string]bool
}

// Fullness is what a reading showed. Stalled is set when the server kept waiting for memory.
type Fullness struct{ NearLimit, MachineFull, Stalled bool }

// entry is an account, and what the judge has made of it.
type entry struct {
	sample.Account
	rule  rule
	span  span
	heard time.Time
	// legacy is set for an account in the first release's format, whose collector had already tied it to a server.
	legacy bool
	// told is the death that it was last told as part of.
	told *told

	// The rest is found anew at each judging. Owner is nil for an account of no known server.
	owner *subject
	in    *deathCase
}

type subject struct {
	sample.Subject
	heard time.Time
}

// told is a death that was made known.
type told struct {
	Death
	fullness Fullness
	// earlier is set for one that an earlier collector found, and paired once the present collector has found it again.
	earlier, paired bool
}

// Restart prepares for a new collector, which will find past deaths again.
func (j *Judge) Restart() {
	j.entries, j.subjects, j.held = nil, nil, nil
	for _, t := range j.told {
		t.earlier, t.paired = true, false
	}
}

// Hear takes a sample's evidence. It returns the deaths that are new, or whose cause is, oldest first.
func (j *Judge) Hear(s sample.Sample) []Death {
	d := *s.Death
	legacy := len(d.Accounts) > 0
	if legacy {
		d = j.upgrade(s.Server, d)
	}
	j.setting = sample.Death{Awaited: d.Awaited, All: d.All, SeesKernel: d.SeesKernel, ForeignPIDs: d.ForeignPIDs}
	for _, described := range d.Subjects {
		j.meet(described, s.Time)
	}
	for _, a := range d.Evidence {
		j.add(a, s.Time, legacy)
	}
	return j.judge(s.Time)
}

// MissRunner takes note of a model that is listed although its runner has gone. It was last
// seen this long ago; zero means that it was gone when llmtop began.
func (j *Judge) MissRunner(now time.Time, key, model string, seen time.Duration) {
	const noRun = -1
	s := j.meet(sample.Subject{ID: noRun - len(j.subjects), Key: key, Model: model, Several: true}, now)
	j.add(sample.Account{
		By: runnerMissed, Subject: s.ID, Worker: true, Past: seen == 0, Since: now.Add(-cmp.Or(seen, keepAlive)), At: now,
	}, now, false)
	j.hold(key)
}

func (j *Judge) hold(key string) {
	if j.held == nil {
		j.held = map[string]bool{}
	}
	j.held[key] = true
}

// Tick returns the deaths that were held back until now, and forgets old evidence.
func (j *Judge) Tick(now time.Time) (news []Death) {
	if len(j.held) > 0 {
		news = j.judge(now)
	}
	recent := func(e *entry) bool { return now.Sub(e.heard) < max(keptFor, e.rule.after) }
	// A case is forgotten as a whole, since a part of it could get a different verdict.
	j.entries = slices.DeleteFunc(j.entries, func(e *entry) bool {
		inRecentCase := e.in != nil && slices.ContainsFunc(e.in.entries, recent)
		return !recent(e) && !inRecentCase
	})
	j.subjects = slices.DeleteFunc(j.subjects, func(s *subject) bool {
		return now.Sub(s.heard) > keptFor && !slices.ContainsFunc(j.entries, func(e *entry) bool { return e.owner == s })
	})
	return news
}

// Ending is the death that ended a server, which was last seen up at this time.
func (j *Judge) Ending(key string, lastUp time.Time) (Death, bool) {
	for _, t := range slices.Backward(j.told) {
		if t.Subject.Key == key && t.Fatal && !t.Past && !t.earlier && lastUp.Sub(t.At) < exitDelay {
			return t.Death, true
		}
	}
	return Death{}, false
}

// LostRunner reports whether a model's runner died within a span. Pending is set while a death of that server is held back.
func (j *Judge) LostRunner(key, model string, from, to time.Time) (died, pending bool) {
	died = slices.ContainsFunc(j.told, func(t *told) bool {
		itsRunner := t.Role == Runner && t.Subject.Key == key && cmp.Or(t.Subject.Model, model) == model
		return itsRunner && t.Cause != "" && instant(t.At).gap(span{from, to}) < together
	})
	return died, j.held[key]
}

func (j *Judge) meet(described sample.Subject, now time.Time) *subject {
	i := slices.IndexFunc(j.subjects, func(s *subject) bool { return s.ID == described.ID })
	if i < 0 {
		j.subjects = appendBounded(j.subjects, &subject{}, maxTold)
		i = len(j.subjects) - 1
	}
	*j.subjects[i] = subject{described, now}
	return j.subjects[i]
}

func (j *Judge) add(a sample.Account, now time.Time, legacy bool) {
	rule, known := rules[a.By]
	if !known { // a witness of a later release
		return
	}
	e := &entry{Account: a, rule: rule, span: spanOf(a), heard: now, legacy: legacy}
	byRingsClock := legacy || !a.Stamp.IsZero()
	if a.By == sample.KernelLog && a.Past && byRingsClock {
		e.rule.before, e.rule.after = ringDrift, ringDrift
	}
	i := slices.IndexFunc(j.entries, func(old *entry) bool { return a.Ref != "" && old.By == a.By && old.Ref == a.Ref })
	switch {
	case i < 0:
		j.entries = appendBounded(j.entries, e, maxEntries)
	case j.entries[i].Past && !j.entries[i].Stamp.IsZero() && a.Stamp.IsZero():
		// The journal has the same line with a true time.
		e.told = j.entries[i].told
		j.entries[i] = e
	}
}

func (j *Judge) judge(now time.Time) (news []Death) {
	clear(j.held)
	cases := j.cases()
	slices.SortStableFunc(cases, func(a, b *deathCase) int { return a.when().to.Compare(b.when().to) })
	claimed := map[*told]bool{}
	var fresh []*told
	for _, c := range cases {
		before := c.toldAs(claimed)
		t := &told{fullness: j.fullness(c, before)}
		t.Death = j.verdict(c, t.fullness)
		switch {
		case before != nil:
			claimed[before] = true
			news = append(news, before.revise(t.Death)...)
			t = before
		case t.Cause == "":
			continue
		case j.waits(c, t.Death, now):
			j.hold(t.Subject.Key)
			continue
		default:
			fresh = append(fresh, t)
		}
		for _, e := range c.entries {
			e.told = t
		}
	}
	news = append(news, j.admit(fresh)...)
	slices.SortStableFunc(news, func(a, b Death) int { return a.At.Compare(b.At) })
	return news
}

// fullness is asked once for each death, as readings are not kept for long.
func (j *Judge) fullness(c *deathCase, before *told) Fullness {
	switch {
	case before != nil:
		return before.fullness
	case j.Fullness == nil, c.when().vague():
		return Fullness{}
	}
	return j.Fullness(c.owner().Key, c.when().to)
}

// waits reports whether a death is better told a little later.
func (j *Judge) waits(c *deathCase, d Death, now time.Time) bool {
	waited := now.Sub(c.firstHeard())
	inDoubt := d.Past || !d.Certain || d.Cause == Memory || d.Cause == Unknown || d.Cause == Signal
	switch {
	case j.setting.Awaited && inDoubt:
		return waited < longPatience
	case j.setting.Awaited:
		return waited < patience
	case c.only(runnerMissed):
		return waited < sameMoment
	}
	exited := d.Fatal && c.has(sample.ContainerExit)
	victimSeen := d.PID != 0 || exited || len(d.Subject.Processes) == 0
	return !victimSeen && !d.Past && now.Sub(d.At) < victimDelay
}

// revise keeps the latest verdict, and returns it if its cause or its certainty has changed.
func (t *told) revise(d Death) []Death {
	was := t.Death
	d.ID = was.ID
	t.Death = d
	unchanged := d.Cause == was.Cause && d.Certain == was.Certain
	if unchanged || t.paired {
		return nil
	}
	d.Was = &was.Cause
	return []Death{d}
}

// admit remembers new deaths, and returns those that no earlier collector told of.
func (j *Judge) admit(fresh []*told) (news []Death) {
	if len(fresh) == 0 {
		return nil
	}
	earlier := slices.DeleteFunc(slices.Clone(j.told), func(t *told) bool { return !t.earlier || t.paired })
	slices.SortStableFunc(earlier, func(a, b *told) int { return a.At.Compare(b.At) })
	for i, k := range Pair(marksOf(earlier), marksOf(fresh)) {
		t := fresh[i]
		if t.Past && k >= 0 {
			earlier[k].paired, t.paired = true, true
			continue
		}
		// Process ids wrap around, so two kills can have the same id.
		for slices.ContainsFunc(j.told, func(old *told) bool { return old.ID == t.ID }) {
			t.ID = ID(t.ID)
		}
		j.told = appendBounded(j.told, t, maxTold)
		news = append(news, t.Death)
	}
	return news
}

func marksOf(list []*told) []Mark {
	marks := make([]Mark, len(list))
	for i, t := range list {
		marks[i] = Mark{ID: t.ID, Server: t.Subject.Key, PID: t.PID, From: cmp.Or(t.Earliest, t.At), To: t.At, Traced: t.Past}
	}
	return marks
}

// appendBounded drops the oldest item of a full list.
func appendBounded[T any](list []T, item T, most int) []T {
	return append(list[max(0, len(list)+1-most):], item)
}
