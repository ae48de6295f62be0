package dataset

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestANestedContextIsSent(t *testing.T) {
	for written, want := range map[string]string{
		`{"question":"Who?","context":{"title":["T"],"sentences":[["One.","Two."]]}}`: "Who?\n\nT\nOne.\nTwo.",
		`{"question":"Who?","context":[["T",["One."]]]}`:                              "Who?\n\nT\nOne.",
		`{"question":"Who?","context":{"contexts":["One."],"labels":["AIM"]}}`:        "Who?\n\nOne.",
		`{"question":"Who?","documents":["One."]}`:                                    "Who?\n\nOne.",
	} {
		var e entry
		if err := json.Unmarshal([]byte(written), &e); err != nil {
			t.Fatal(err)
		}
		got, err := e.prompt()
		if err != nil || got[0].Content != want {
			t.Errorf("%s gave %q, %v", written, got, err)
		}
	}
}

func TestYAMLIsRefused(t *testing.T) {
	_, err := Read(strings.NewReader("prompts:\n  - Why?\n"), "p.yaml", 1, 100)
	if err == nil || !strings.Contains(err.Error(), "YAML") {
		t.Errorf("got %v", err)
	}
}
