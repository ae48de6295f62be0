package remote

import (
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/sample"
)

// Options are common to all links.
type Options struct {
	// SSH is the program and any arguments of the user's.
	SSH          []string
	Interval     time.Duration
	BandwidthGBs float64
	// Install copies From there first, or this program where From is empty.
	Install bool
	From    string
	// Messages takes what the user should see while Connect runs.
	Messages io.Writer
}

// Link is a source of one remote machine's samples.
type Link struct {
	Target
	options Options
	// first and problem are what Connect came to.
	first   *session
	problem error

	mu   sync.Mutex
	line *line
	// up is closed while there is a line.
	up chan struct{}
	// settled is closed once Run has first had the link up or down.
	settled chan struct{}
}

var (
	// No answer to a prompt would help with these.
	unreachable = regexp.MustCompile(`(?i)connection refused|timed out|not resolve|is unreachable|no route`)
	// Trying these again soon gets an address banned.
	denied = regexp.MustCompile(`(?i)permission denied|authentication failures|host key`)
)

func promptMayHelp(err error) bool { return !Unfit(err) && !unreachable.MatchString(err.Error()) }

// retryAfter is the pause before the next try, given the last pause.
func retryAfter(err error, last time.Duration) time.Duration {
	switch {
	case denied.MatchString(err.Error()):
		return 3 * time.Minute
	case Unfit(err): // each try is a login in that machine's log
		return time.Minute
	}
	return min(max(2*last, time.Second), 8*time.Second)
}

// Connect opens a link to each target, and lets ssh ask the user for what it
// needs, for one at a time. A link that could not be opened is down, and Run keeps trying it.
func Connect(ctx context.Context, targets []Target, options Options) []*Link {
	links := make([]*Link, len(targets))
	var quiet sync.WaitGroup
	for i, t := range targets {
		l := &Link{Target: t, options: options, up: make(chan struct{}), settled: make(chan struct{})}
		links[i] = l
		quiet.Go(func() {
			defer crash.Guard()
			l.first, l.problem = l.dial(ctx, false, options.Install)
		})
	}
	quiet.Wait()
	for _, l := range links {
		if l.problem != nil && promptMayHelp(l.problem) && ctx.Err() == nil {
			l.first, l.problem = l.dial(ctx, true, options.Install)
		}
		if l.problem == nil && options.Install {
			_, _ = fmt.Fprintf(options.Messages, "llmtop: installed version %s as ~/.local/bin/llmtop on %s\n", l.first.version, l.Name)
		}
	}
	return links
}

// Opened returns the version of llmtop that Connect found, or why it found none.
func (l *Link) Opened() (version string, err error) {
	if l.problem != nil {
		return "", l.problem
	}
	return l.first.version, nil
}

// Unfit says whether a link's problem will last until the user does something.
func Unfit(err error) bool { return errors.As(err, new(unfit)) }

func (l *Link) dial(ctx context.Context, ask, install bool) (*session, error) {
	script := runScript
	if install {
		script = installScript
	}
	s, err := l.start(script, ask)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, s.kill)()
	if install {
		err = s.install(l.options.From)
	}
	if err == nil {
		err = s.meet()
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Run gives the machine's samples to emit until ctx ends, under the link's name
// and by this machine's clock. It tells of each drop, and connects again.
func (l *Link) Run(ctx context.Context, emit func(sample.Sample)) {
	settle := sync.OnceFunc(func() { close(l.settled) })
	defer settle()
	down := outage{host: l.Name, interval: l.options.Interval, emit: emit}
	defer down.end()
	s, err := l.first, l.problem
	for pause := time.Duration(0); ; {
		if err == nil {
			began := time.Now()
			err = l.converse(ctx, s, settle, func(sm sample.Sample) {
				down.end()
				down.mono = sm.Mono
				emit(sm)
			})
			if time.Since(began) > clientTimeout {
				pause = 0
			}
		}
		if ctx.Err() != nil {
			return
		}
		down.tell(explain(err))
		settle()
		pause = retryAfter(err, pause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		s, err = l.dial(ctx, false, false)
	}
}

// explain adds the way out where ssh's own words name none.
func explain(err error) string {
	problem := "ssh: " + err.Error()
	if strings.Contains(problem, "Host key verification failed") {
		problem += " Log in to it once with ssh, to check and accept its key."
	}
	return sample.Clean(problem)
}

// outage stands in for a machine that is out of reach: it says why, and ticks
// so that snapshots go on. The machine's next Start ends it for the monitor.
type outage struct {
	host     string
	interval time.Duration
	emit     func(sample.Sample)
	// mono is that of the machine's last sample.
	mono    time.Duration
	problem string
	stop    chan struct{}
}

func (o *outage) tell(problem string) {
	if problem == o.problem {
		return
	}
	o.end()
	o.problem, o.stop = problem, make(chan struct{})
	o.emit(sample.Sample{Host: o.host, Time: time.Now(), Mono: o.mono, Link: &sample.Link{Problem: problem}})
	go func() {
		defer crash.Guard()
		for {
			select {
			case <-o.stop:
				return
			case now := <-time.After(o.interval):
				o.mono += o.interval
				o.emit(sample.Sample{Host: o.host, Time: now, Mono: o.mono, Tick: &sample.Tick{}})
			}
		}
	}()
}

func (o *outage) end() {
	if o.problem != "" {
		o.stop <- struct{}{}
		o.problem = ""
	}
}

// line is a session that has had its hello.
type line struct {
	dropped chan struct{}

	sending sync.Mutex
	encoder *json.Encoder

	mu     sync.Mutex
	calls  map[int64]func(reply)
	lastID int64
	// skew is what to add to the far clock.
	skew time.Duration
}

func (n *line) send(r request) {
	n.sending.Lock()
	defer n.sending.Unlock()
	_ = n.encoder.Encode(r) // the reader notices a drop
}

// awaitCalls gives cancelled calls the time to put things back and send their results.
func (n *line) awaitCalls() {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		n.mu.Lock()
		open := len(n.calls)
		n.mu.Unlock()
		if open == 0 {
			return
		}
	}
}

func (l *Link) setLine(n *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n != nil {
		close(l.up)
	} else if l.line != nil {
		l.up = make(chan struct{})
	}
	l.line = n
}

func (l *Link) converse(ctx context.Context, s *session, up func(), emit func(sample.Sample)) error {
	n := &line{dropped: make(chan struct{}), encoder: json.NewEncoder(s.stdin), calls: map[int64]func(reply){}}
	defer context.AfterFunc(ctx, func() {
		n.awaitCalls()
		s.kill()
	})()
	defer close(n.dropped)
	defer l.setLine(nil)
	began := time.Now().Add(-1) // so that no ping is zero
	n.send(request{Hello: &Hello{Host: l.Name, Interval: l.options.Interval, BandwidthGBs: l.options.BandwidthGBs}, Ping: time.Since(began)})
	go func() {
		defer crash.Guard()
		for {
			select {
			case <-n.dropped:
				return
			case <-time.After(pingEvery):
				n.send(request{Ping: time.Since(began)})
			}
		}
	}()
	s.patience = clientTimeout
	greet := sync.OnceFunc(func() {
		l.setLine(n)
		up()
	})
	var standing sample.Standing
	var answered time.Duration
	return s.fail(eachLine(flate.NewReader(s.stdout), func(r heard) {
		sm, ok := sample.Parse(r.Sample)
		sm.Host = l.Name
		ok = ok && !sm.Time.IsZero() && standing.Apply(sm)
		n.mu.Lock()
		if r.Pong != 0 {
			answered = r.Pong
			n.compare(r.Clock, time.Since(began)-r.Pong)
		} else if ok {
			n.notice(sm.Time, time.Since(began)-answered)
		}
		skew, call := n.skew, n.calls[r.ID]
		n.mu.Unlock()
		greet()
		if call != nil {
			call(r.reply)
		}
		if ok {
			sample.ShiftAll(&sm, skew)
			emit(sm)
		}
	}))
}

// notice catches a jump of either clock before the next pong does. No sample is from
// the future, nor much older than the last ping that was answered ahead of it.
func (n *line) notice(far time.Time, sincePing time.Duration) {
	if age := time.Since(far.Add(n.skew)); age < -clientTimeout || age > sincePing+clientTimeout {
		n.compare(far, 0)
	}
}

// compare takes a reading of the far clock. A difference that the trip's time
// could explain is left alone, so that times hold still from ping to ping.
func (n *line) compare(far time.Time, trip time.Duration) {
	skew := time.Now().Add(-trip / 2).Sub(far)
	if (skew - n.skew).Abs() > trip/2+time.Second/2 {
		n.skew = skew
	}
}
