// Package schedule decides when a server is asked. Watching must change nothing: a question can add a line
// to a server's log, keep it from falling asleep, or stop it noticing that a client has gone.
// The package is pure: facts and a time go in, and a plan comes out.
package schedule

import (
	"slices"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

const (
	// A server whose processes are out of sight, or that is not ready, is asked for its status this often.
	statusEvery = time.Second
	// Where readings show that it is at work, the server is asked for its status less.
	listEvery = 5 * time.Second
	// A server that no engine recognises is asked seldom too, as each try is a request from every engine.
	unrecognisedEvery = 5 * time.Second
	// Heartbeat is how often an idle local server is still asked, to notice one that hangs.
	Heartbeat = 2 * time.Minute
	// The wait after a failure doubles from a second up to this.
	longestRetry = 15 * time.Second
	// A server looks at its idle time once a second, and later on a busy machine. So it falls
	// asleep between these two times before and after the one that it was given.
	sleepsEarly, sleepsLate = time.Second, 2500 * time.Millisecond
)

// Server is what is known of a server at the start of a round.
type Server struct {
	// Local is set where the CPU time of its processes tells when it works.
	Local bool
	// Unsettled is set while it is down, it or one of its models is loading, or it has not been asked yet.
	Unsettled bool
	// Unrecognised is set while it answers, but as no engine does.
	Unrecognised bool
	// AskedAt is when the last question for its status ended, and Failures how many in a row have failed.
	AskedAt  time.Time
	Failures int
	// Changed says that its own process has run, or its workers have changed, since then.
	Changed bool
	// CallerWaits says that someone has sent it a request and has had no reply.
	CallerWaits bool
	// Overdue says that the last question for its status got no answer in time, though it is at work.
	Overdue bool
	// OnlyWorkers is set where each model is read from a worker of its own, and each worker is read.
	OnlyWorkers bool
	// Several is set where models come and go while it runs, which only its status tells.
	Several bool
	Models  []Model
}

// Model is what is known of one model whose activity can be read.
type Model struct {
	Health sample.Health
	// Direct is set where a reading asks the server itself, and not a worker.
	Direct  bool
	Manners engines.Manners
	// Reading is set while one is in flight.
	Reading bool
	// UsedCPU says that its processes have used CPU time since the last round, and
	// WorkedHard that it was more than questions and background threads take.
	UsedCPU, WorkedHard bool
	// SleepAfter is the idle time after which it falls asleep, where its command line is known and sets one.
	CommandKnown bool
	SleepAfter   time.Duration
	History
}

// Action is what to do about a model in this round.
type Action int

// The actions.
const (
	// Skip does nothing, and claims nothing.
	Skip Action = iota
	// Rest says, without asking, that all is as it was.
	Rest
	// Glance takes a look that lets it sleep, and reads it only if that shows work.
	Glance
	// Read asks for its activity.
	Read
	// LeaveAlone asks nothing, so that it can fall asleep. What it does meanwhile is not known.
	LeaveAlone
	// Postpone is Rest for a server that may be falling asleep. If it stays awake, it is read later.
	Postpone
)

// Asks reports whether the action takes a question.
func (a Action) Asks() bool { return a == Glance || a == Read }

// Step is an action, and how long to wait before it. For LeaveAlone, Wait is the length of the whole gap.
type Step struct {
	Action Action
	Wait   time.Duration
}

// Plan is what to ask in one round.
type Plan struct {
	// Status comes before the steps. Once it has been answered, plan again with what it said.
	Status bool
	// Steps has one for each of the server's Models.
	Steps []Step
}

// Next plans a round.
func Next(s Server, now time.Time) Plan {
	// A frozen server uses no CPU, and looks idle. Only its caller shows that it is not.
	unexplainedCaller := s.CallerWaits && !s.Unsettled && !slices.ContainsFunc(s.Models, Model.atWork)
	plan := Plan{Steps: make([]Step, len(s.Models))}
	askStatus := statusDue(s, unexplainedCaller, now)
	for i, m := range s.Models {
		step := stepFor(m, s.Local, unexplainedCaller, now)
		// A reading wakes a sleeping server, so only a status that has just said "awake" makes it safe.
		askStatus = askStatus || (m.Direct && step.Action.Asks())
		plan.Steps[i] = spareSleep(step, m, s, now)
	}
	plan.Status = askStatus && !statusStands(s, now)
	return plan
}

// statusStands reports whether a server's last status is recent, and its readings show that nothing has
// changed since: its one model is at work, answers, and cannot fall asleep before the next reading.
func statusStands(s Server, now time.Time) bool {
	if s.Several || s.Unsettled || s.Failures > 0 || len(s.Models) != 1 {
		return false
	}
	m := s.Models[0]
	recent := now.Sub(s.AskedAt) < listEvery && !m.FirstReadAt.After(s.AskedAt)
	answersBusy := m.Direct && m.Busy && !m.Reading && !m.Unsure && m.Failures == 0
	// Only a command line tells whether a build that can sleep was told to.
	neverSleeps := !m.Manners.KeepsAwake || (m.CommandKnown && m.SleepAfter == 0)
	return recent && answersBusy && neverSleeps
}

func (m Model) atWork() bool { return m.Reading || m.Busy }

// spareSleep holds back a question to a model that can fall asleep between its status and that question.
func spareSleep(step Step, m Model, s Server, now time.Time) Step {
	hasWork := m.Busy || s.CallerWaits
	if !step.Action.Asks() || m.SleepAfter == 0 || hasWork {
		return step
	}
	idle := now.Add(step.Wait).Sub(m.ReadAt)
	due := idle > m.SleepAfter-sleepsEarly && idle < m.SleepAfter+sleepsLate
	switch {
	case m.Direct && s.Overdue: // it gives no status while it frees its model
		return Step{Action: Skip}
	case due && !m.WorkedHard:
		return Step{Action: Postpone}
	}
	return step
}

func stepFor(m Model, local, callerWaits bool, now time.Time) Step {
	since := now.Sub(m.ReadAt)
	read := Step{Action: Read, Wait: max(0, m.silenceOwed(now)-since)}
	switch {
	case m.Reading: // asking again would starve an old build that is deep in a prompt
		return Step{Action: Skip}
	case m.Health == sample.Sleeping:
		return Step{Action: Rest}
	case m.Health != sample.Ready, since < retryAfter(m.Failures):
		return Step{Action: Skip}
	case m.ReadAt.IsZero(), m.Busy, m.Unsure, callerWaits:
		return read
	case local && !m.UsedCPU:
		return Step{Action: Rest}
	case local, !m.Manners.KeepsAwake:
		return read
	case m.Manners.CanGlance:
		return Step{Action: Glance}
	case since < m.Gap:
		return Step{Action: LeaveAlone, Wait: m.Gap}
	}
	return read
}

// silenceOwed is how long after its last reading the next may come.
func (m Model) silenceOwed(now time.Time) time.Duration {
	every := m.Manners.SilenceEvery
	overdue := m.Busy && now.Sub(m.SilentAt) >= every
	if every == 0 || overdue {
		return m.Manners.Silence
	}
	return 0
}

func statusDue(s Server, callerWaits bool, now time.Time) bool {
	since := now.Sub(s.AskedAt)
	news := s.Changed || callerWaits
	switch {
	case s.AskedAt.IsZero(), since > Heartbeat:
		return true
	case since < retryAfter(s.Failures):
		return false
	case s.Unrecognised:
		return since > unrecognisedEvery
	case !s.Local || s.Unsettled:
		return since > statusEvery
	case s.OnlyWorkers:
		return news && since > listEvery
	}
	return news || slices.ContainsFunc(s.Models, func(m Model) bool { return outdatesStatus(m, s, now) })
}

func outdatesStatus(m Model, s Server, now time.Time) bool {
	// An old build tells which of its endpoints are off only when they are first asked for.
	firstReading := m.Direct && m.FirstReadAt.After(s.AskedAt)
	asleepAt := m.ReadAt.Add(m.SleepAfter + time.Second)
	mayHaveSlept := m.SleepAfter > 0 && now.After(asleepAt) && s.AskedAt.Before(asleepAt)
	return firstReading || mayHaveSlept
}

func retryAfter(failures int) time.Duration {
	if failures == 0 {
		return 0
	}
	return min(time.Second<<min(failures-1, 8), longestRetry)
}
