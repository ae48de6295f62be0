package replay

import (
	"testing"
	"time"
)

func TestSinceTakesLengthsAndMoments(t *testing.T) {
	local := func(day, hour int) time.Time { return time.Date(2026, 12, day, hour, 0, 0, 0, time.Local) }
	for text, want := range map[string]time.Time{
		"2h": local(25, 7), "2d": local(23, 9), "03:00": local(25, 3), "23:00": local(24, 23), "2026-12-20 03:00": local(20, 3),
		"": {}, "0": {}, "-1h": {}, "2027-01-01": {}, "soon": {},
	} {
		if got := Since(text, local(25, 9)); !got.Equal(want) {
			t.Errorf("%q gave %v, want %v", text, got, want)
		}
	}
}
