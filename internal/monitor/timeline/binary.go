package timeline

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
)

// magic ends in the format's version, which changes with the tiers and the codes.
const magic = "llmtl\x01"

var errDamaged = errors.New("not a timeline of this version, or a damaged one")

// MarshalBinary writes the timeline with runs of equal buckets joined, and a checksum.
func (t *Timeline) MarshalBinary() ([]byte, error) {
	b := []byte(magic)
	for _, server := range slices.Sorted(maps.Keys(t.servers)) {
		for _, e := range t.servers[server] {
			b = appendText(appendText(b, server), e.model)
			b = appendNumbers(b, e.seen, int64(metrics))
			for m := range e.series {
				for _, s := range e.series[m] {
					b = s.append(b)
				}
			}
		}
	}
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), nil
}

func appendText(b []byte, s string) []byte { return append(appendNumbers(b, int64(len(s))), s...) }

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func (s series) append(b []byte) []byte {
	b = appendNumbers(b, s.first, int64(len(s.buckets)))
	for rest := s.buckets; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0] {
			n++
		}
		b = appendNumbers(b, int64(n), int64(rest[0].Lo), int64(rest[0].Hi-rest[0].Lo))
		rest = rest[n:]
	}
	return b
}

// UnmarshalBinary replaces the timeline with what MarshalBinary wrote. After an
// error the timeline is as it was.
func (t *Timeline) UnmarshalBinary(data []byte) error {
	n := len(data) - crc32.Size
	if n < len(magic) || !bytes.HasPrefix(data, []byte(magic)) ||
		crc32.ChecksumIEEE(data[:n]) != binary.LittleEndian.Uint32(data[n:]) {
		return errDamaged
	}
	var read Timeline
	r := reader{rest: data[len(magic):n]}
	for len(r.rest) > 0 && !r.failed {
		e := read.entry(Key{r.text(), r.text()})
		e.seen = r.number(1 << 40)
		for m := range r.number(255) {
			for j, tier := range tiers {
				if s := r.series(tier.buckets); m < int64(metrics) { // a later release may keep more
					e.series[m][j] = s
				}
			}
		}
	}
	if r.failed {
		return errDamaged
	}
	*t = read
	return nil
}

type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number(most int64) int64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || v > uint64(most) {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return int64(v)
}

func (r *reader) text() string {
	n := min(r.number(int64(len(r.rest))), int64(len(r.rest)))
	s := string(r.rest[:n])
	r.rest = r.rest[n:]
	return s
}

func (r *reader) series(limit int) series {
	s := series{first: r.number(1 << 40)}
	s.buckets = make([]bucket, r.number(int64(limit)))
	for rest := s.buckets; len(rest) > 0 && !r.failed; {
		n, lo := r.number(int64(len(rest))), r.number(0xffff)
		b := bucket{code(lo), code(lo + r.number(0xffff-lo))}
		for i := range n {
			rest[i] = b
		}
		rest = rest[n:]
	}
	return s
}
