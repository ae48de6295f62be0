package replay

import (
	"strings"
	"testing"
	"time"
)

func FuzzMoment(f *testing.F) {
	for _, seed := range []string{"03:00", "2026-12-25 03:00", "90s", "-10m", "-2562047h", "2026-12-25T03:00:00+23:59"} {
		f.Add(seed)
	}
	last := time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := Moment(text, last.Add(-20*time.Hour), last); err == nil && at.After(last) || err != nil && strings.Contains(err.Error(), "\x1b") {
			t.Errorf("got %s, %q", at, err)
		}
	})
}
