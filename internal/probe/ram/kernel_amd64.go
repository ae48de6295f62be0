package ram

import "golang.org/x/sys/cpu"

//go:noescape
func sumAVX2(src []uint64) uint64

//go:noescape
func copyAVX2(dst, src []uint64)

func fastest() kernel {
	if cpu.X86.HasAVX2 {
		return kernel{"AVX2", sumAVX2, copyAVX2}
	}
	return portable
}
