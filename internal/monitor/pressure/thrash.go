package pressure

import (
	"time"

	"llmtop/internal/sample"
)

const (
	rereadBytesPerSecond = 8 << 20
	faultsPerSecond      = 50
	thrashRounds         = 2
)

// Thrash tells a server that reads its weights again and again from one that reads them once. Its zero value is ready.
type Thrash struct {
	rounds int
	// BytesPerSecond is how fast it reads them again; zero where only faults are counted.
	BytesPerSecond float64
}

// Add takes two readings, span apart.
func (t *Thrash) Add(before, now *sample.Usage, span time.Duration) {
	if before == nil || before.Mapped == nil || now.Mapped == nil || span <= 0 {
		*t = Thrash{}
		return
	}
	rate := func(a, b *int64) float64 {
		if a == nil || b == nil {
			return 0
		}
		return float64(*b-*a) / span.Seconds()
	}
	t.BytesPerSecond = rate(before.Reread, now.Reread)
	read := t.BytesPerSecond
	faults := rate(before.MajorFaults, now.MajorFaults)
	if now.Reread == nil && faults > faultsPerSecond {
		read = max(faults*4096, rereadBytesPerSecond)
	}
	t.rounds++
	// What is read for the first time stays, and shows as growth.
	if read < rereadBytesPerSecond || rate(before.Mapped, now.Mapped) > read/2 {
		t.rounds = 0
	}
}

// Thrashing holds while it has gone on for more than a moment.
func (t *Thrash) Thrashing() bool { return t.rounds >= thrashRounds }
