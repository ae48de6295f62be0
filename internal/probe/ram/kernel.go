package ram

// A kernel takes a whole number of chunks, aligned to a page.
type kernel struct {
	name string
	sum  func(src []uint64) uint64
	copy func(dst, src []uint64)
}

var portable = kernel{"portable", sumPortable, func(dst, src []uint64) { copy(dst, src) }}

func sumPortable(src []uint64) uint64 {
	var a, b, c, d uint64
	for ; len(src) >= 8; src = src[8:] {
		a += src[0] + src[4]
		b += src[1] + src[5]
		c += src[2] + src[6]
		d += src[3] + src[7]
	}
	return a + b + c + d
}
