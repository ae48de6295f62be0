package config

import (
	"strings"
	"testing"
	"time"
)

func FuzzConfig(f *testing.F) {
	f.Add("version = 1\ninterval = \"2s\"\nhistory_mb = 9\n[[server]]\nname = \"a\\u001b\"\nurl = \"8080\"\n")
	f.Add("\"\\u001b[2J\" = 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse([]byte(text))
		if err != nil {
			return
		}
		if c.Interval != 0 && (c.Interval < 100*time.Millisecond || c.Interval > time.Hour) {
			t.Errorf("an interval of %s", c.Interval)
		}
		for _, s := range c.Servers {
			if !strings.Contains(s.URL, "://") || strings.ContainsAny(s.Name+s.URL+s.Key, "\x1b\r\n") {
				t.Errorf("server %+v", s)
			}
		}
	})
}
