package main

import (
	"strings"
	"testing"
	"time"
)

func FuzzConfig(f *testing.F) {
	f.Add("version = 1\ninterval = \"2s\"\nhistory_mb = 9\n[[server]]\nname = \"a\\u001b\"\nurl = \"8080\"\n")
	f.Add("\"\\u001b[2J\" = 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseConfig([]byte(text))
		if err != nil {
			return
		}
		if c.interval != 0 && (c.interval < 100*time.Millisecond || c.interval > time.Hour) {
			t.Errorf("an interval of %s", c.interval)
		}
		for _, s := range c.servers {
			if !strings.Contains(s.URL, "://") || strings.ContainsAny(s.Name+s.URL+s.Key, "\x1b\r\n") {
				t.Errorf("server %+v", s)
			}
		}
	})
}
