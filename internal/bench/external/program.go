package external

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"llmtop/internal/child"
	"llmtop/internal/text"
)

// The limits on what a program prints.
const (
	maxOutput = 64 << 20
	maxLine   = 4 << 20
	tailLines = 20
)

// program is a command that is running, with the last lines that it printed.
type program struct {
	*child.Tree
	args   commandLine
	stdout lineWriter
	stderr lineWriter
	// flooded is closed when it has printed more than maxOutput.
	flooded chan struct{}

	mu      sync.Mutex
	printed int
	heard   time.Time
	last    []string
	// each is given every line, and whether it was on stdout.
	each func(line []byte, stdout bool)
}

type lineWriter struct {
	of   *program
	line []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	p := w.of
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.printed <= maxOutput && p.printed+len(data) > maxOutput {
		close(p.flooded)
	}
	p.printed, p.heard = p.printed+len(data), time.Now()
	for rest := data; len(rest) > 0; {
		// A progress bar ends its lines with \r.
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			end = len(rest)
		}
		w.line = append(w.line, rest[:min(end, maxLine-len(w.line))]...)
		if end == len(rest) {
			break
		}
		w.flush()
		rest = rest[end+1:]
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	p, line := w.of, bytes.TrimSpace(w.line)
	if len(line) > 0 {
		p.last = append(p.last, string(line[:min(len(line), 4*text.MaxText)]))
		if len(p.last) > 2*tailLines {
			p.last = slices.Delete(p.last, 0, tailLines)
		}
		p.each(line, w == &p.stdout)
	}
	w.line = w.line[:0]
}

func startProgram(args commandLine, each func(line []byte, stdout bool)) (p *program, err error) {
	p = &program{args: args, each: each, flooded: make(chan struct{}), heard: time.Now()}
	p.stdout.of, p.stderr.of = p, p
	p.Tree, err = child.StartTree(args, &p.stdout, &p.stderr)
	return p, err
}

// end stops the program, and returns the last that it printed.
func (p *program) end() (tail []string) {
	p.Stop()
	p.stdout.flush()
	p.stderr.flush()
	for _, line := range p.last[max(0, len(p.last)-tailLines):] {
		tail = append(tail, p.args.scrub(line))
	}
	return tail
}

// fault says how a program that is Done ended.
func (p *program) fault() string {
	if p.Err() == nil {
		return "exited with status 0"
	}
	return p.args.scrub(p.Err().Error())
}

// runProgram waits for a command's end. The timeout is for all of it, or with perSilence set for each time that it prints nothing.
func runProgram(ctx context.Context, args commandLine, timeout time.Duration, perSilence bool, each func(line []byte, stdout bool)) (tail []string, err error) {
	p, err := startProgram(args, each)
	if err != nil {
		return nil, err
	}
	defer func() { tail = p.end() }()
	for left := timeout; left > 0; {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.flooded:
			return nil, fmt.Errorf("the command printed over %d MiB, and was stopped: make it print less", maxOutput>>20)
		case <-p.Done():
			if p.Err() != nil {
				return nil, errors.New("the command " + p.fault())
			}
			return nil, nil
		case <-time.After(left):
		}
		p.mu.Lock()
		left = timeout - time.Since(p.heard)
		p.mu.Unlock()
		if !perSilence {
			return nil, fmt.Errorf("the command did not end within %s, and was stopped: raise --timeout if it needs longer", timeout)
		}
	}
	return nil, fmt.Errorf("the command printed nothing for %s, and was stopped: raise --timeout if it needs longer", timeout)
}
