package llama

import "testing"

func TestABuildWithNoTrueNumberGoesByItsCommit(t *testing.T) {
	for build, want := range map[string]string{"b9222-3c585b3": "b9222-3c585b3", "b1-3c585b3": "3c585b3", "b0-unknown": "", "": ""} {
		if got := version(build); got != want {
			t.Errorf("%q gave %q, want %q", build, got, want)
		}
	}
}
