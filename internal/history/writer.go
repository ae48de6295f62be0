package history

import (
	"encoding/json"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

const (
	// blockTime is about the most that a crash loses.
	blockTime = 10 * time.Second
	// aloneEvery is how many blocks a reader may have to go through before one stands alone.
	aloneEvery = 6
)

// sink is where blocks go.
type sink interface {
	// prepare readies it for a block that begins at t, and says whether that opens a file.
	prepare(t time.Time) (fresh bool, err error)
	// append adds a block whole or not at all. A durable one survives a power cut.
	append(b block, durable bool) error
	close() error
}

// Writer packs samples into blocks, which it cuts by the samples' own times.
// A block that cannot be written is dropped, and the next is tried afresh.
type Writer struct {
	sink     sink
	standing stream.Standing
	packer   packer
	encoder  *json.Encoder
	err      error

	open, alone, died bool
	span              Span
	// due counts down the blocks until one must stand alone.
	due int
}

// Add records s.
func (w *Writer) Add(s sample.Sample) {
	// A jump of the clock falls between blocks, so that a store can put it between files.
	if s.Time.Round(0).Sub(w.span.Last).Abs() > time.Minute {
		w.Flush()
	}
	if !w.open {
		w.begin(s.Time.Round(0))
	}
	if stream.Stands(s) {
		w.standing.Apply(s)
		// The next block repeats it, so that the loss of this one costs no more than its own time.
		w.due = 0
	}
	if !w.open {
		return
	}
	_ = w.encoder.Encode(&s) // fails only on a NaN, which is no reading
	w.span.Last = s.Time
	w.died = w.died || s.Death != nil
	due := w.died || s.Time.Sub(w.span.First).Abs() >= blockTime-time.Second
	endsRound := s.Tick != nil && due
	if endsRound || w.packer.size > maxBlock/4 {
		w.Flush()
	}
}

func (w *Writer) begin(t time.Time) {
	fresh, err := w.sink.prepare(t)
	if err != nil {
		w.err, w.due = err, 0
		return
	}
	if w.encoder == nil {
		w.encoder = json.NewEncoder(&w.packer)
	}
	w.packer.begin()
	w.open, w.died, w.span = true, false, Span{t, t}
	w.alone = fresh || w.due <= 0
	if w.alone {
		for _, s := range w.standing.Samples() {
			_ = w.encoder.Encode(&s)
		}
		_, _ = w.packer.Write([]byte{'\n'})
		w.due = aloneEvery
	}
	w.due--
	if fresh {
		w.due = 0
	}
}

// Flush writes out the open block.
func (w *Writer) Flush() {
	if !w.open {
		return
	}
	w.open = false
	// A block with a death in it is synced to disk, as the machine may be about to go down.
	w.err = w.sink.append(w.packer.end(plainVersion, w.span, w.alone), w.died)
	if w.err != nil {
		w.due = 0
	}
}

// Close writes what is left, and returns why the last block was lost, if it was.
func (w *Writer) Close() error {
	w.Flush()
	if err := w.sink.close(); w.err == nil {
		return err
	}
	return w.err
}
