// Package pattern is what the CUDA and Vulkan kernels fill their memory with, and
// must find there again. A kernel that skipped memory would look fast, so no figure
// is given without this check.
package pattern

import "fmt"

// Check compares what a kernel found with the sum of the 32-bit words in the first bytes of the pattern.
func Check(bytes int64, found uint32) error {
	want := sum(bytes)
	if found != want {
		return fmt.Errorf("the GPU read %d MiB wrongly (checksum %08x, not %08x), so its speed means nothing", bytes>>20, found, want)
	}
	return nil
}

// sum follows fill_tiles in cuda/kernels.cu, and fill in vulkan/kernels.comp.
func sum(bytes int64) uint32 {
	var first uint32 // the first word of each four; the others are multiples of it
	for at := range uint32(bytes / 16) {
		h := (at + 1) * 0x9e3779b1
		first += h ^ h>>15
	}
	return first + first*0x85ebca6b + first*0xc2b2ae35 + first*0x27d4eb2e
}
