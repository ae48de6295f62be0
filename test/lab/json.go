package lab

import (
	"encoding/json"
	"testing"
)

// JSON is for a failure's message, where %v would print pointers.
func JSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// Decode reads what llmtop printed, and fails the test unless it exited with that code.
func Decode[T any](t testing.TB, result Result, code int) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &v); err != nil || result.Code != code {
		t.Fatalf("exit %d, want %d; %v\n%s\n%s", result.Code, code, err, result.Stderr, result.Stdout)
	}
	return v
}
