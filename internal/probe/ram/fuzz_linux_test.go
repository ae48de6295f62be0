package ram

import (
	"testing"
	"testing/fstest"
)

func FuzzSurvey(f *testing.F) {
	f.Add("MemFree: 5 kB\nMapped: 70 kB\n", "0::/a/b\n4:memory:/../..\n", "4096", "inactive_file 9\n")
	f.Fuzz(func(t *testing.T, meminfo, membership, number, stat string) {
		root := fstest.MapFS{}
		for name, text := range map[string]string{
			"proc/meminfo": "MemAvailable: 100 kB\n" + meminfo, "proc/self/cgroup": membership, "sys/fs/cgroup/a/memory.max": number,
			"sys/fs/cgroup/a/memory.current": number, "sys/fs/cgroup/a/memory.stat": stat,
		} {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if m, err := survey(root); err != nil || m.SpareBytes < 0 || m.SpareBytes > 100<<10 {
			t.Errorf("got %+v, %v", m, err)
		}
	})
}
