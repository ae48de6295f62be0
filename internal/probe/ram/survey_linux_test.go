package ram

import (
	"testing"
	"testing/fstest"

	"llmtop/test/lab"
)

func machine(files ...string) fstest.MapFS {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemFree: 1000 kB\nMemAvailable: 9000 kB\nMapped: 3000 kB\n")}}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1] + "\n")}
	}
	return root
}

func TestSpareMemory(t *testing.T) {
	for name, c := range map[string]struct {
		root fstest.MapFS
		want int64
	}{
		"mapped weights are not spare": {machine(), 6000 << 10},
		"a parent's limit holds, and unmapped cache can go": {machine(
			"proc/self/cgroup", "0::/a/b",
			"sys/fs/cgroup/a/b/memory.max", "max",
			"sys/fs/cgroup/a/memory.max", "5000",
			"sys/fs/cgroup/a/memory.current", "4000",
			"sys/fs/cgroup/a/memory.stat", "inactive_file 1500\nactive_file 1000\nfile_mapped 2000"), 1500},
		"over memory.high": {machine(
			"proc/self/cgroup", "0::/",
			"sys/fs/cgroup/memory.high", "3000",
			"sys/fs/cgroup/memory.current", "4000"), 0},
		"version 1 in a container, whose own group is the mount": {machine(
			"proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/abc\n0::/",
			"sys/fs/cgroup/memory/memory.limit_in_bytes", "5000",
			"sys/fs/cgroup/memory/memory.usage_in_bytes", "1000"), 4000},
		"version 1 with no limit": {machine(
			"proc/self/cgroup", "4:memory:/",
			"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"), 6000 << 10},
	} {
		got, err := survey(c.root)
		if err != nil || got.SpareBytes != c.want {
			t.Errorf("%s: %d, %v; want %d", name, got.SpareBytes, err, c.want)
		}
	}
}

func TestSharedCachesCountOnce(t *testing.T) {
	var files []string
	for cpu, shared := range map[string]string{"0": "0-1", "1": "0-1", "2": "2"} {
		dir := "sys/devices/system/cpu/cpu" + cpu + "/cache/"
		files = append(files, dir+"index3/size", "32768K", dir+"index3/shared_cpu_list", shared,
			dir+"index2/size", "1024K", dir+"index2/shared_cpu_list", cpu)
	}
	got, err := survey(machine(files...))
	lab.Check(t, err)
	if got.CacheBytes != 67<<20 {
		t.Errorf("%d MiB of cache, want 67", got.CacheBytes>>20)
	}
}
