package history

import "io"

// Damage counts the bytes of a recording that are in no whole block, without unpacking it.
func Damage(src io.Reader) int64 {
	damaged, _ := eachBlock(src, func(block) bool { return true }) // what could not be read is not counted
	return damaged
}
