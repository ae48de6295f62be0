package monitor

import (
	"strconv"
	"testing"
	"time"

	"llmtop/internal/sample"
)

func TestServersThatCameAndWentAreForgotten(t *testing.T) {
	var m Monitor
	for i := range 100 {
		now := time.Duration(i) * time.Minute
		for _, s := range []sample.Sample{{Found: &sample.Found{}}, {Tick: &sample.Tick{}}, {Gone: &sample.Gone{}}} {
			s.Server, s.Mono, s.Time = strconv.Itoa(i), now, time.Unix(1e9, 0).Add(now)
			m.Feed(s)
		}
	}
	if n := len(m.hosts[0].deaths.byKey); n > 5 {
		t.Errorf("%d of 100 are remembered", n)
	}
}
