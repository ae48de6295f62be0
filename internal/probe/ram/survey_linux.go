package ram

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"strings"

	"llmtop/internal/probe/sysfile"
)

// assumedCache stands in where sysfs does not list caches.
const assumedCache = 32 << 20

func survey(root fs.FS) (Machine, error) {
	meminfo := read(root, "proc/meminfo")
	available, ok := sysfile.Field(meminfo, "MemAvailable:")
	if !ok {
		return Machine{}, errors.New("cannot tell how much RAM is free: /proc/meminfo has no MemAvailable")
	}
	// The kernel counts mapped files as available, but they can be a running model.
	mapped, _ := sysfile.Field(meminfo, "Mapped:")
	free, _ := sysfile.Field(meminfo, "MemFree:")
	spare := max(available-mapped, min(free, available)) << 10
	return Machine{CacheBytes: lastCaches(root), SpareBytes: max(0, withinCgroups(root, spare))}, nil
}

// withinCgroups lowers spare to the room under the limits of this process's cgroup and all above it.
func withinCgroups(root fs.FS, spare int64) int64 {
	for line := range strings.Lines(string(read(root, "proc/self/cgroup"))) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 {
			continue
		}
		otherController := parts[1] != "" && !strings.Contains(parts[1], "memory") // cgroup v2 names none
		if otherController {
			continue
		}
		mount, limits, usage := "sys/fs/cgroup", []string{"memory.max", "memory.high"}, "memory.current"
		inactive, active, mapped := "inactive_file", "active_file", "file_mapped"
		if parts[1] != "" {
			mount, limits, usage = "sys/fs/cgroup/"+parts[1], []string{"memory.limit_in_bytes"}, "memory.usage_in_bytes"
			inactive, active, mapped = "total_inactive_file", "total_active_file", "total_mapped_file"
		}
		for dir := path.Join(mount, path.Clean(parts[2])); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			stat := read(root, dir+"/memory.stat")
			of := func(key string) int64 { v, _ := sysfile.Field(stat, key); return v }
			used, _ := sysfile.Number(read(root, dir+"/"+usage))
			used -= min(used, max(0, of(inactive)+of(active)-of(mapped)))
			for _, file := range limits {
				if limit, ok := sysfile.Number(read(root, dir+"/"+file)); ok {
					spare = min(spare, limit-used)
				}
			}
		}
	}
	return spare
}

func lastCaches(root fs.FS) int64 {
	dirs, _ := fs.Glob(root, "sys/devices/system/cpu/cpu[0-9]*/cache/index[23]")
	// Level 2 counts too, as many processors keep a line in one level only.
	sizes := map[string]int64{}
	for _, dir := range dirs {
		kib, _ := sysfile.Number(bytes.TrimSuffix(read(root, dir+"/size"), []byte("K")))
		sizes[path.Base(dir)+" "+string(read(root, dir+"/shared_cpu_list"))] = kib << 10
	}
	var total int64
	for _, size := range sizes {
		total += size
	}
	if total == 0 {
		return assumedCache
	}
	return total
}

func processorName(root fs.FS) string {
	for line := range strings.Lines(string(read(root, "proc/cpuinfo"))) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// read gives a missing file as an empty one.
func read(root fs.FS, name string) []byte {
	text, _ := fs.ReadFile(root, name)
	return bytes.TrimSpace(text)
}
