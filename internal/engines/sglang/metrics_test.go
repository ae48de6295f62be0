package sglang

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestGaugesAreUnknownWhileTheyMayShowTheLastBatch(t *testing.T) {
	var now time.Time
	d := dialect(func() time.Time { return now })
	for _, step := range []struct {
		second, tokens, running int
		known                   bool
		why                     string
	}{
		{0, 100, 2, true, "at work"},
		{1, 200, 2, true, "at work"},
		{2, 200, 2, false, "done, or hung"},
		{31, 200, 0, true, "idle, and refreshed"},
		{40, 300, 1, true, "at work again"},
		{41, 300, 1, false, "done, or hung"},
		{80, 300, 1, true, "hung, or it would have been refreshed"},
	} {
		now = time.Unix(int64(step.second), 0)
		page, err := d.Parse(strings.NewReader(fmt.Sprintf("sglang:realtime_tokens_total{mode=\"decode\"} %d\nsglang:num_running_reqs %d\n", step.tokens, step.running)))
		if a := d.Activity("", page); err != nil || (a.Running != nil) != step.known {
			t.Errorf("at %d s, %s: running %v, %v", step.second, step.why, a.Running, err)
		}
	}
}
