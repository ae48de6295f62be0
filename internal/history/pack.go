package history

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"llmtop/internal/state"
)

const (
	// A packed block holds about this much, which is what damage to it loses.
	packedTime = 15 * time.Minute
	packedText = 1 << 20
	// A smaller file is not worth packing.
	leastPacked = 32 << 10
)

// part is the text of a block, as it was first written.
type part struct {
	span  Span
	alone bool
	text  []byte
}

// partHead opens each part in a packed block's text: its first moment, its length in time, and whether it stands alone.
const partHead = "#%d %d %t\n"

// Pack rewrites a file that is no longer written to, in much less space. It holds the same
// lines afterwards. A file that is small, damaged or packed already is left as it is.
func Pack(f File) error {
	if f.Size < leastPacked {
		return nil
	}
	src, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer src.Close()
	var p packing
	_, err = eachBlock(src, p.add)
	if err != nil {
		return err
	}
	p.flush()
	if p.taken != f.Size || p.refused || int64(len(p.out)) >= f.Size || !inPlace(src) {
		return nil
	}
	// Its age decides when it is deleted.
	return errors.Join(state.WriteFile(f.Path, p.out), os.Chtimes(f.Path, time.Time{}, f.Written))
}

// packing joins blocks into packed ones.
type packing struct {
	out []byte
	// taken counts the bytes of the blocks that were added.
	taken int64
	// refused is set by a block that cannot be packed without loss.
	refused bool

	inflater inflater
	packer   packer
	text     []byte
	span     Span
	alone    bool
}

func (p *packing) add(b block) bool {
	text, err := p.inflater.inflate(b)
	// The parts of a packed block are told apart by the lines that begin with #.
	wholeLines := len(text) == 0 || bytes.HasSuffix(text, []byte("\n"))
	likeAHead := bytes.HasPrefix(text, []byte("#")) || bytes.Contains(text, []byte("\n#"))
	if err != nil || b[atVersion] != plainVersion || !wholeLines || likeAHead {
		p.refused = true
		return false
	}
	p.taken += int64(len(b))
	span := b.span()
	full := len(p.text) >= packedText || span.First.Sub(p.span.First) >= packedTime
	goodCut := full && b.alone()
	if goodCut || len(p.text)+len(text) > maxBlock/2 {
		p.flush()
	}
	if len(p.text) == 0 {
		p.span, p.alone = span, b.alone()
	}
	p.span.Last = span.Last
	p.text = fmt.Appendf(p.text, partHead, span.First.UnixMilli(), span.Last.Sub(span.First).Milliseconds(), b.alone())
	p.text = append(p.text, text...)
	return !p.refused
}

func (p *packing) flush() {
	if len(p.text) == 0 {
		return
	}
	columns := toColumns(p.text)
	again, err := fromColumns(columns)
	p.refused = p.refused || err != nil || !bytes.Equal(again, p.text) || len(columns) >= maxBlock
	if p.packer.zip == nil {
		p.packer.zip, _ = gzip.NewWriterLevel(io.Discard, gzip.BestCompression)
	}
	p.packer.begin()
	_, _ = p.packer.Write(columns) // it writes to memory
	p.out = append(p.out, p.packer.end(packedVersion, p.span, p.alone)...)
	p.text = p.text[:0]
}

// inflater keeps its buffers from one block to the next.
type inflater struct {
	zip  gzip.Reader
	text bytes.Buffer
}

// inflate returns a block's content, which is good until the next call.
func (i *inflater) inflate(b block) ([]byte, error) {
	i.text.Reset()
	if err := i.zip.Reset(bytes.NewReader(b)); err != nil {
		return nil, err
	}
	_, err := i.text.ReadFrom(io.LimitReader(&i.zip, maxBlock))
	return i.text.Bytes(), err
}

// parts is one for a plain block, and for a packed one all that it was made of.
func (i *inflater) parts(b block) ([]part, error) {
	text, err := i.inflate(b)
	if err != nil {
		return nil, err
	}
	if b[atVersion] == plainVersion {
		return []part{{b.span(), b.alone(), text}}, nil
	}
	text, err = fromColumns(text)
	var parts []part
	for len(text) > 0 {
		size := len(text)
		if next := bytes.Index(text, []byte("\n#")); next >= 0 {
			size = next + 1
		}
		var p part
		var first, length int64
		head, rest, _ := bytes.Cut(text[:size], []byte("\n"))
		if _, err := fmt.Sscanf(string(head)+"\n", partHead, &first, &length, &p.alone); err != nil {
			return nil, errColumns
		}
		p.span, p.text = Span{time.UnixMilli(first), time.UnixMilli(first + length)}, rest
		parts, text = append(parts, p), text[size:]
	}
	return parts, err
}
