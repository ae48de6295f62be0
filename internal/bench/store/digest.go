package store

import (
	"os"
	"time"

	"llmtop/internal/bench/record"
)

// Digests keeps a little of each saved run, and reads a file again only when it has changed.
type Digests[T any] struct {
	Store Store
	Of    func(record.Run) T
	known map[string]digest[T]
}

type digest[T any] struct {
	changed time.Time
	size    int64
	value   T
}

// All gives the digest of each run, oldest first. That of a damaged file is zero.
func (d *Digests[T]) All() []T {
	ids, _ := d.Store.ids()
	known := make(map[string]digest[T], len(ids))
	var all []T
	for _, id := range ids {
		info, err := os.Stat(d.Store.Path(id))
		if err != nil {
			continue
		}
		have, ok := d.known[id]
		if !ok || !have.changed.Equal(info.ModTime()) || have.size != info.Size() {
			have = digest[T]{changed: info.ModTime(), size: info.Size()}
			run, err := read(d.Store.Path(id))
			if err == nil {
				have.value = d.Of(run)
			}
		}
		known[id], all = have, append(all, have.value)
	}
	d.known = known
	return all
}
