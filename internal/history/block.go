// Package history writes and reads recordings of samples.
//
// A recording is a run of blocks. Each is a gzip member that holds one sample
// per line as JSON, so zcat shows all that a file contains. The member's extra
// field has the format's version, the block's size and a checksum, by which a
// reader finds the next whole block after damage.
//
// A store's finished files are packed: see Pack. Only llmtop reads those.
package history

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"time"
)

const (
	// The versions of a block: lines of JSON, or many such blocks as columns.
	plainVersion  = 1
	packedVersion = 2
	// maxBlock bounds a block, packed or not, so that no file can exhaust memory.
	maxBlock = 8 << 20
)

// magic is a gzip header with no time, and the start of the extra field "LT".
var magic = []byte{0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 4, 0xff, headerSize - 12, 0, 'L', 'T', headerSize - 16, 0}

// Offsets in a block. Numbers are little-endian, and times are Unix milliseconds.
// Later versions keep the first three.
const (
	atChecksum = 16 // CRC-32 of the rest of the block
	atSize     = 20
	atVersion  = 24
	atFlags    = 25
	atFirst    = 26
	atLast     = 34
	headerSize = 42
)

// flagAlone marks a block that opens with the standing samples and an empty line.
const flagAlone = 1

// block is a whole block whose checksum holds.
type block []byte

func (b block) alone() bool { return b[atFlags]&flagAlone != 0 }

func (b block) span() Span {
	at := func(i int) time.Time { return time.UnixMilli(int64(binary.LittleEndian.Uint64(b[i:]))) }
	return Span{at(atFirst), at(atLast)}
}

// Span is a stretch of time.
type Span struct{ First, Last time.Time }

// packer compresses lines into one block after another.
type packer struct {
	out bytes.Buffer
	zip *gzip.Writer
	// size counts the open block's bytes before packing.
	size int
}

func (p *packer) begin() {
	p.out.Reset()
	p.size = 0
	if p.zip == nil {
		// The other levels clear 640 KiB of tables for each block, and so keep them resident.
		p.zip, _ = gzip.NewWriterLevel(&p.out, gzip.BestSpeed)
	}
	p.zip.Reset(&p.out)
	p.zip.Extra = make([]byte, headerSize-12)
}

func (p *packer) Write(line []byte) (int, error) {
	p.size += len(line)
	return p.zip.Write(line)
}

// end returns the block, which is good until the next begin.
func (p *packer) end(version byte, span Span, alone bool) block {
	_ = p.zip.Close() // it writes to memory
	b := p.out.Bytes()
	copy(b, magic)
	binary.LittleEndian.PutUint32(b[atSize:], uint32(len(b)))
	b[atVersion] = version
	if alone {
		b[atFlags] = flagAlone
	}
	binary.LittleEndian.PutUint64(b[atFirst:], uint64(span.First.UnixMilli()))
	binary.LittleEndian.PutUint64(b[atLast:], uint64(span.Last.UnixMilli()))
	binary.LittleEndian.PutUint32(b[atChecksum:], crc32.ChecksumIEEE(b[atSize:]))
	return b
}

// splitBlocks is a bufio.SplitFunc that passes over all that is not a whole block.
func splitBlocks(data []byte, atEOF bool) (advance int, token []byte, err error) {
	for at := 0; ; at++ {
		i := bytes.Index(data[at:], magic)
		if i < 0 {
			return max(at, len(data)-len(magic)), nil, nil
		}
		at += i
		b, size := data[at:], headerSize
		if len(b) >= headerSize {
			size = int(binary.LittleEndian.Uint32(b[atSize:]))
		}
		switch {
		case size < headerSize || size > maxBlock:
		case size > len(b):
			if !atEOF {
				return at, nil, nil
			}
		case crc32.ChecksumIEEE(b[atSize:size]) == binary.LittleEndian.Uint32(b[atChecksum:]):
			return at + size, b[:size], nil
		}
	}
}
