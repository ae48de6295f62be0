package cuda

import "fmt"

// verify has a kernel sum a buffer that holds the start of the pattern. A kernel
// that skipped memory would look fast, so no figure is given without this.
func (d *Device) verify(kernel handle, blocksPerSM int, buffer address, bytes int64) {
	before := d.readTotal()
	d.run(kernel, blocksPerSM, false, buffer, bytes, d.total, 1)
	if got, want := d.readTotal()-before, patternSum(bytes); d.err == nil && got != want {
		d.err = fmt.Errorf("the GPU read %d MiB wrongly (checksum %08x, not %08x), so its speed means nothing", bytes>>20, got, want)
	}
}

func (d *Device) readTotal() uint32 {
	var total uint32
	if d.wait(); d.err == nil {
		d.ok("cuMemcpyDtoH", d.driver.copyToHost(&total, d.total, 4))
	}
	return total
}

// patternSum adds up the words that fill_tiles writes.
func patternSum(bytes int64) uint32 {
	var sum uint32
	for at := range uint32(bytes / 16) {
		h := (at + 1) * 0x9e3779b1
		sum += h ^ h>>15
	}
	return sum + sum*0x85ebca6b + sum*0xc2b2ae35 + sum*0x27d4eb2e
}
