package ram

//go:noescape
func sumNEON(src []uint64) uint64

//go:noescape
func copyNEON(dst, src []uint64)

func fastest() kernel { return kernel{"NEON", sumNEON, copyNEON} }
