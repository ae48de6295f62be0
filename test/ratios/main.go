// Command ratios reruns the footprint, accuracy, bandwidth and load-client
// benchmarks, and prints each figure beside its target.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"llmtop/internal/child"
)

func main() {
	span := flag.String("span", "30s", "how long each footprint is measured")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var output bytes.Buffer
	ran := true
	for _, args := range [][]string{
		{"./test/footprint", "-bench", ".", "-benchtime", "1x", "-span", *span},
		{"./test/live", "-bench", "Accuracy|PromptProgress", "-benchtime", "1x"},
		{"./test/sweeps", "-bench", "SweepSpeed", "-benchtime", "1x"},
		{"./internal/probe/ram", "-bench", "AgainstOpenMP", "-benchtime", "1x"},
		{"./internal/bench", "-bench", "ManyStreams", "-benchtime", "2x"},
	} {
		cmd := child.Command(ctx, "go", append([]string{"test", "-run", "^$", "-timeout", "30m"}, args...)...)
		cmd.Stdout, cmd.Stderr = io.MultiWriter(&output, os.Stderr), os.Stderr
		if err := cmd.Run(); err != nil {
			ran = false
		}
	}
	stop()
	fmt.Fprintln(os.Stderr)
	met := table(os.Stdout, targets, parse(output.String()))
	if !met || !ran {
		os.Exit(1)
	}
}
