package usage

import (
	"cmp"
	"slices"
	"sort"
)

// stretch runs between two Unix times in milliseconds.
type stretch struct{ from, to int64 }

// times is a union of stretches. It is quick where they come roughly in order.
type times struct {
	list     []stretch
	unsorted bool
}

func (t *times) add(s stretch) {
	for len(t.list) > 0 {
		last := t.list[len(t.list)-1]
		if s.from > last.to {
			break
		}
		if s.to < last.from {
			t.unsorted = true
			break
		}
		s = stretch{min(s.from, last.from), max(s.to, last.to)}
		t.list = t.list[:len(t.list)-1]
	}
	t.list = append(t.list, s)
}

// within is how many milliseconds of s are in the union.
func (t *times) within(s stretch) (ms int64) {
	for _, part := range t.from(s.from) {
		if part.from >= s.to {
			break
		}
		ms += min(part.to, s.to) - max(part.from, s.from)
	}
	return ms
}

func (t *times) has(at int64) bool {
	rest := t.from(at)
	return len(rest) > 0 && rest[0].from <= at
}

// from returns the stretches that end at or after a moment, in order and apart.
func (t *times) from(at int64) []stretch {
	if t.unsorted {
		list := t.list
		slices.SortFunc(list, func(a, b stretch) int { return cmp.Compare(a.from, b.from) })
		*t = times{list: list[:0]}
		for _, s := range list {
			t.add(s)
		}
	}
	return t.list[sort.Search(len(t.list), func(i int) bool { return t.list[i].to >= at }):]
}
