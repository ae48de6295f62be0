package sysfile

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func FuzzField(f *testing.F) {
	f.Add("oom_kill_disable 0\nunder_oom 0\noom_kill -3\n", uint64(7))
	f.Add("oom_kill 99999999999999999999\n", uint64(math.MaxInt64))
	f.Fuzz(func(t *testing.T, text string, value uint64) {
		if n, ok := Field([]byte(text), "oom_kill"); n < 0 || !ok && n != 0 || ok && !strings.Contains(text, "oom_kill") {
			t.Errorf("read %d, %v", n, ok)
		}
		want := int64(value >> 1)
		for _, format := range []string{"oom_kill_disable 1\noom_kill %d\n%s", "oom_kill\t  %d kB\n%s"} {
			if n, ok := Field(fmt.Appendf(nil, format, want, text), "oom_kill"); n != want || !ok {
				t.Errorf("%q: read %d, %v", format, n, ok)
			}
		}
	})
}
