package cuda

import "llmtop/internal/probe/pattern"

// verify has a kernel sum a buffer that holds the start of the pattern.
func (d *Device) verify(kernel handle, blocksPerSM int, buffer address, bytes int64) {
	before := d.readTotal()
	d.run(kernel, blocksPerSM, false, buffer, bytes, d.total, 1)
	found := d.readTotal() - before
	if d.err == nil {
		d.err = pattern.Check(bytes, found)
	}
}

func (d *Device) readTotal() uint32 {
	var total uint32
	if d.wait(); d.err == nil {
		d.ok("cuMemcpyDtoH", d.driver.copyToHost(&total, d.total, 4))
	}
	return total
}
