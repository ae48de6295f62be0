package history

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

// Why a file gave no samples.
var (
	ErrNotRecording = errors.New("is not an llmtop recording, or is damaged throughout")
	ErrNewer        = errors.New("was recorded in a newer format: upgrade llmtop to read it")
)

// Reader reads one recording after another as a single run of samples. The
// zero value is ready.
type Reader struct {
	// From, if set, passes over blocks that end before it, as far as it can
	// without losing a standing sample.
	From time.Time
	// Damaged counts the bytes that were not part of a whole block.
	Damaged int64

	standing stream.Standing
	hosts    map[string]bool
	inflater inflater
}

// Read gives src's samples to emit until that returns false. Standing samples
// that a block repeats are given only where they are news.
func (r *Reader) Read(src io.Reader, emit func(sample.Sample) bool) error {
	r.hosts = map[string]bool{}
	var held []block // since the last block that stands alone, while before From
	damaged, err := eachBlock(src, func(b block) bool {
		if !r.From.IsZero() && b.alone() {
			held = held[:0]
		}
		if !r.From.IsZero() && b.span().Last.Before(r.From) {
			held = append(held, bytes.Clone(b))
			return true
		}
		from := r.From
		r.From = time.Time{}
		for _, h := range held {
			if !r.unpack(h, from, emit) {
				return false
			}
		}
		held = nil
		return r.unpack(b, from, emit)
	})
	r.Damaged += damaged
	return err
}

// Standing returns the standing samples of what was read so far.
func (r *Reader) Standing() []sample.Sample { return r.standing.Samples() }

// unpack passes over as much of the block before from as it can.
func (r *Reader) unpack(b block, from time.Time, emit func(sample.Sample) bool) bool {
	parts, err := r.inflater.parts(b)
	if err != nil {
		r.Damaged += int64(len(b))
		return true
	}
	first := 0
	for i, p := range parts {
		if p.alone {
			first = i
		}
		if !p.span.Last.Before(from) {
			break
		}
	}
	for _, p := range parts[first:] {
		if !r.readPart(p, emit) {
			return false
		}
	}
	return true
}

func (r *Reader) readPart(p part, emit func(sample.Sample) bool) bool {
	var standing stream.Standing
	opening := p.alone
	for line := range bytes.Lines(p.text) {
		if opening && len(line) == 1 {
			opening = false
			if !r.catchUp(standing.Samples(), p.span.First, emit) {
				return false
			}
			continue
		}
		// Recordings are passed around, so they are not trusted.
		s, ok := stream.Parse(line)
		if !ok || !r.admit(s.Host) {
			continue
		}
		if opening {
			standing.Apply(s)
			continue
		}
		news := r.standing.Apply(s)
		if news && !emit(s) {
			return false
		}
	}
	return true
}

// catchUp emits those of a block's opening standing samples that the reader has not had yet.
func (r *Reader) catchUp(standing []sample.Sample, began time.Time, emit func(sample.Sample) bool) bool {
	for _, s := range r.standing.CatchUp(standing) {
		if s.Found != nil && s.Time.Before(began.Add(-2*blockTime)) {
			s.Mono = 0 // it was there all along: finding it late would be news
		}
		if !emit(s) {
			return false
		}
	}
	return true
}

// maxHosts bounds the hosts of one recording.
const maxHosts = 2000

func (r *Reader) admit(host string) bool {
	if !r.hosts[host] && len(r.hosts) < maxHosts {
		r.hosts[host] = true
	}
	return r.hosts[host]
}

// Measure returns the time that a recording covers, without unpacking it.
func Measure(src io.Reader) (Span, error) {
	var span Span
	_, err := eachBlock(src, func(b block) bool {
		if span.First.IsZero() {
			span = b.span()
		}
		span.Last = b.span().Last
		return true
	})
	return span, err
}

// eachBlock visits the whole blocks of a known version, and counts the bytes that are in none.
func eachBlock(src io.Reader, visit func(block) bool) (damaged int64, err error) {
	counted := &io.LimitedReader{R: src, N: 1 << 62}
	blocks := bufio.NewScanner(counted)
	blocks.Buffer(make([]byte, 32<<10), 2*maxBlock)
	blocks.Split(splitBlocks)
	whole := int64(0)
	err = ErrNotRecording
	for blocks.Scan() {
		b := block(blocks.Bytes())
		whole += int64(len(b))
		if b[atVersion] != plainVersion && b[atVersion] != packedVersion {
			if err != nil {
				err = ErrNewer
			}
			continue
		}
		err = nil
		if !visit(b) {
			return 0, nil
		}
	}
	if blocks.Err() != nil {
		err = blocks.Err()
	}
	return 1<<62 - counted.N - whole, err
}
