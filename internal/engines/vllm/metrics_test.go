package vllm

import (
	"bytes"
	"fmt"
	"os"
	"testing"
)

// BenchmarkPage turns a page of 2 MB into a reading. A real engine has some 400 buckets.
func BenchmarkPage(b *testing.B) {
	two, err := os.ReadFile("testdata/v1-two-engines.txt")
	if err != nil {
		b.Fatal(err)
	}
	var text bytes.Buffer
	for text.Len() < 2e6 {
		text.Write(two)
		for le := range 800 {
			fmt.Fprintf(&text, "vllm:e2e_request_latency_seconds_bucket{engine=\"0\",le=\"%d.0\",model_name=\"Qwen/Qwen3-8B\"} 42.0\n", le)
		}
	}
	b.SetBytes(int64(text.Len()))
	for b.Loop() {
		page, err := dialect.Parse(bytes.NewReader(text.Bytes()))
		if err != nil || activity("", page).Generated == nil {
			b.Fatal("no reading: ", err)
		}
	}
}
