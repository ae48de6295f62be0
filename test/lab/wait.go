package lab

import (
	"math"
	"testing"
	"time"
)

// Patience is how long a test waits for anything. Only a failure takes that long.
const Patience = 2 * time.Minute

// Until waits for a condition, and ends the test if it never holds.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Within reports whether got is off want by that fraction of it at most.
func Within[G, W ~int | ~int64 | ~float64](got G, want W, fraction float64) bool {
	return math.Abs(float64(got)-float64(want)) <= fraction*math.Abs(float64(want))
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
