package main

import (
	"strings"
	"testing"
)

func TestReportShowsFailuresAndCountsSkipsByReason(t *testing.T) {
	const events = `
{"Action":"output","Package":"p","Test":"TestGood","Output":"    a_test.go:1: chatter\n"}
{"Action":"pass","Package":"p","Test":"TestGood"}
{"Action":"output","Package":"p","Test":"TestA","Output":"    a_test.go:2: this test needs root\n"}
{"Action":"skip","Package":"p","Test":"TestA"}
{"Action":"output","Package":"p","Test":"TestB","Output":"    b_test.go:9: this test needs root\n"}
{"Action":"skip","Package":"p","Test":"TestB"}
{"Action":"output","Package":"p","Test":"TestBad","Output":"    a_test.go:3: got 1, want 2\n"}
{"Action":"fail","Package":"p","Test":"TestBad"}
{"Action":"output","Package":"p","Test":"TestHung","Output":"panic: test timed out\n"}
{"Action":"fail","Package":"p"}`
	var out strings.Builder
	results := newTally()
	if err := results.read(&out, strings.NewReader(events)); err != nil {
		t.Fatal(err)
	}
	results.summarise(&out)
	for _, want := range []string{"got 1, want 2", "panic: test timed out", "1 tests passed, 1 failed", "2  this test needs root"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	if strings.Contains(out.String(), "chatter") {
		t.Errorf("a passing test's output is shown:\n%s", &out)
	}
}
