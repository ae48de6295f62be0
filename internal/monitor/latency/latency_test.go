package latency

import (
	"math"
	"slices"
	"testing"
	"time"

	"llmtop/internal/sample"
)

// The first bounds of vLLM's histogram of queue time.
var bounds = []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10}

func histogram(seconds ...float64) *sample.Histogram {
	h := &sample.Histogram{Bounds: bounds, Counts: make([]float64, len(bounds)+1)}
	for _, s := range seconds {
		i, _ := slices.BinarySearch(bounds, s)
		h.Counts[i]++
		h.Sum += s
	}
	return h
}

func spread(from, to float64) (seconds []float64) {
	for i := range 100 {
		seconds = append(seconds, from+(to-from)*float64(i+1)/100)
	}
	return seconds
}

func TestPercentilesAreCloseToTheRequests(t *testing.T) {
	old := spread(6, 9)
	for name, seconds := range map[string][]float64{
		"an empty queue": spread(0, 0.002), "a long one": spread(0, 10), "one request": {3.3}, "beyond all bounds": spread(10, 40),
	} {
		var s Series
		s.Read(histogram(old...), 0)
		s.Read(histogram(append(seconds, old...)...), time.Second)
		got := s.Recent(time.Second)
		for share, ms := range map[float64]float64{0.5: got.P50, 0.9: got.P90, 0.99: got.P99} {
			want := 1000 * seconds[int(math.Ceil(share*float64(len(seconds))))-1]
			if math.Abs(ms-want) > 0.1*want {
				t.Errorf("%s: %g of them took %g ms, not %g", name, share, want, ms)
			}
		}
	}
}

func TestWindowEmptiesAndTotalsOutlastARestart(t *testing.T) {
	var s Series
	s.Read(&sample.Histogram{}, 0)
	s.Read(histogram(1, 2, 3), time.Second)
	s.Read(histogram(4), 2*time.Second)
	s.Read(&sample.Histogram{Bounds: bounds, Counts: []float64{1}}, 3*time.Second)
	if got := s.Recent(Window + 3*time.Second); got != nil {
		t.Errorf("a minute later: %+v", got)
	}
	if total := s.Total(); count(*total) != 4 || total.Sum != 10 {
		t.Errorf("got %+v", total)
	}
}
