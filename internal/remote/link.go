package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/pause"
	"llmtop/internal/sample"
	"llmtop/internal/text"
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
	// first is the session that Connect opened, and problem why it opened none.
	first   *session
	problem error

	mu   sync.Mutex
	line *line
	// up is a closed channel while the link is up.
	up chan struct{}
	// settled is closed once the first attempt to connect has succeeded or failed.
	settled chan struct{}
}

var (
	// Errors of ssh that a password or passphrase would not mend.
	unreachable = text.Pattern(`(?i)connection refused|timed out|not resolve|is unreachable|no route`)
	// Errors of ssh after which quick retries could get our address banned, as by fail2ban.
	denied = text.Pattern(`(?i)permission denied|authentication failures|host key`)
)

func promptMayHelp(err error) bool { return !Unfit(err) && !unreachable().MatchString(err.Error()) }

// retryAfter is the pause before the next try, given the last pause.
func retryAfter(err error, last time.Duration) time.Duration {
	switch {
	case denied().MatchString(err.Error()):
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
	var quiet crash.Group
	for i, t := range targets {
		l := &Link{Target: t, options: options, up: make(chan struct{}), settled: make(chan struct{})}
		links[i] = l
		quiet.Go(func() {
			l.first, l.problem = l.dial(ctx, false, options.Install)
		})
	}
	quiet.Wait()
	for _, l := range links {
		if l.problem != nil && promptMayHelp(l.problem) && ctx.Err() == nil {
			if errors.Is(l.problem, errSilent) { // it may wait for a key's touch, or a sign-in in a browser
				_, _ = fmt.Fprintf(options.Messages, "llmtop: %s: %v; trying again with prompts, for up to %v\n", l.Name, l.problem, askingLogin)
			}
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
	hello := Hello{Host: l.Name, Interval: l.options.Interval, BandwidthGBs: l.options.BandwidthGBs}
	s, err := l.first, l.problem
	for rest := time.Duration(0); ; {
		if err == nil {
			began := time.Now()
			err = l.exchange(ctx, s, hello, settle, func(sm sample.Sample) {
				down.end()
				down.mono = sm.Mono
				emit(sm)
			})
			if time.Since(began) > clientTimeout {
				rest = 0
			}
		}
		if ctx.Err() != nil {
			return
		}
		down.tell(explain(err))
		settle()
		rest = retryAfter(err, rest)
		if !pause.For(ctx, rest) {
			return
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
	return text.Clean(problem)
}
