package ram

// Machine is what decides the size of a measurement.
type Machine struct {
	// CacheBytes is all last-level caches together.
	CacheBytes int64
	// SpareBytes can be taken without pushing out anything in use, such as a
	// model's mapped weights, and without reaching a cgroup's limit.
	SpareBytes int64
}
