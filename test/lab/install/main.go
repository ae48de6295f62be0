// Install puts the servers, toolkits and models that are missing into the lab, and prints
// the lab's folder.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"

	"llmtop/test/lab"
)

func main() {
	all := flag.Bool("all", false, "install every release")
	flag.Parse()
	releases := lab.DefaultReleases
	if *all {
		releases = lab.Releases
	}
	if err := install(releases); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func install(releases []lab.Release) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	root, err := lab.Root()
	if err != nil {
		return err
	}
	for _, r := range releases {
		if err := r.Install(ctx); err != nil {
			return err
		}
	}
	if err := installToolkits(ctx, root); err != nil {
		return err
	}
	for _, model := range []lab.Model{lab.Tiny, lab.Small} {
		if _, err := model.File(); err != nil {
			return err
		}
	}
	fmt.Println(root)
	return nil
}

// The oldest CUDA compiles the kernels, and the newest assembles them for new GPUs.
func installToolkits(ctx context.Context, root string) error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return nil
	}
	for name, specs := range map[string][]string{
		"cuda-12.0": {"cuda-nvcc-impl=12.0", "cuda-cudart-dev=12.0"},
		"cuda-12.9": {"cuda-nvcc-tools=12.9", "cuda-nvml-dev=12.9", "cuda-cudart-dev_linux-64=12.9"},
	} {
		dir := filepath.Join(root, name)
		if _, err := os.Stat(filepath.Join(dir, "bin", "ptxas")); err == nil {
			continue
		}
		fmt.Fprintln(os.Stderr, "installing", dir)
		if err := lab.Conda(ctx, dir, specs...); err != nil {
			return fmt.Errorf("installing %s: %w", name, err)
		}
	}
	return nil
}
