package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"llmtop/internal/probe/sysfile"
)

const (
	mib = 1 << 20
	id  = "c291788c1329cba1f69c4569fbb841acf16b6118b99cba524ba8ca56b36684fc"
)

func tree(t *testing.T, name string) FS {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name+".txtar"))
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	if err := txtar.Write(txtar.Parse([]byte(strings.ReplaceAll(string(text), "ID", id))), root); err != nil {
		t.Fatal(err)
	}
	return New(root)
}

func TestReadings(t *testing.T) {
	for _, c := range []struct {
		name, tree                     string
		pid                            int
		used, anonymous, mapped, swap  int64
		limit, swapLimit, kills, cpuMs int64
		owner                          string
	}{
		{"v1 container", "v1", 10, 500 * mib, 148 * mib, 340 * mib, 0, 900 * mib, 0, 1, 9500, "container"},
		{"v2 container with a group inside it", "v2", 10, 1500 * mib, 1030 * mib, 900 * mib, 64 * mib, 2048 * mib, 1024 * mib, 2, 7250, "container"},
		{"v2 unit under a tighter slice", "v2", 20, 100 * mib, 100 * mib, 0, 0, 4096 * mib, math.MaxInt64, 0, 1, "unit"},
		{"our own container", "inside", 1, 90 * mib, 80 * mib, 10 * mib, 0, 512 * mib, 0, 3, 2, "container"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := tree(t, c.tree).Of(c.pid).Container()
			m, ok := g.Memory()
			if !ok || m.Used != c.used || m.Anonymous != c.anonymous || m.Mapped != c.mapped || *m.Swap != c.swap {
				t.Errorf("memory = %+v, %v", m, ok)
			}
			if l, ok := g.Limit(); !ok || l.Bytes != c.limit || l.Swap != c.swapLimit || l.Group.Owner() != c.owner {
				t.Errorf("limit = %+v of a %s, %v", l, l.Group.Owner(), ok)
			}
			if counts, ok := g.Counts(); !ok || counts.Kills != c.kills {
				t.Errorf("counts = %+v, %v", counts, ok)
			}
			if cpu, ok := g.CPU(); !ok || cpu != time.Duration(c.cpuMs)*time.Millisecond {
				t.Errorf("cpu = %v, %v", cpu, ok)
			}
		})
	}
}

func TestNoLimitInAnySpelling(t *testing.T) {
	for _, name := range []string{"v1", "v2"} {
		if l, ok := tree(t, name).Of(30).Limit(); ok {
			t.Errorf("%s: limit = %d", name, l.Bytes)
		}
	}
}

func TestGroupsOutOfSightHaveNoReadings(t *testing.T) {
	fs := tree(t, "inside")
	for _, g := range []Group{fs.Of(2), fs.Of(404), New(t.TempDir()).Of(1), {}} {
		_, memory := g.Memory()
		_, limit := g.Limit()
		_, kills := g.Counts()
		if memory || limit || kills {
			t.Errorf("%q: memory %v, limit %v, kills %v", g.Path, memory, limit, kills)
		}
	}
}

func TestNames(t *testing.T) {
	outer := strings.Repeat("a", 64)
	for group, want := range map[string]string{
		"/docker/" + id:                                  id,
		"/docker/" + outer + "/" + id:                    id,
		"/system.slice/docker-" + id + ".scope":          id,
		"/user.slice/libpod-" + id + ".scope/container":  id,
		"/machine.slice/libpod-conmon-" + id + ".scope":  "",
		"/system.slice/ollama.service":                   "",
		"/kubepods/burstable/pod1234/" + id + "/workers": id,
	} {
		if got := ContainerID(group); got != want {
			t.Errorf("ContainerID(%s) = %q", group, got)
		}
	}
	if name, user := Unit("/user.slice/user-1000.slice/user@1000.service/app.slice/llama.service"); name != "llama.service" || !user {
		t.Errorf("unit = %q, user %v", name, user)
	}
	if name, _ := Unit("/user.slice/user-1000.slice/user@1000.service"); name != "" {
		t.Errorf("a user's manager is the unit %q", name)
	}
}

func FuzzGroup(f *testing.F) {
	f.Add("0::/a/libpod-"+id+".scope/b", "active_anon 1\ninactive_file")
	f.Add("4:memory:docker//"+id, "total_inactive_file 99\n")
	f.Fuzz(func(t *testing.T, membership, stat string) {
		root := t.TempDir()
		if err := txtar.Write(&txtar.Archive{Files: []txtar.File{{Name: "proc/1/cgroup", Data: []byte(membership)}}}, root); err != nil {
			t.Fatal(err)
		}
		if _, ok := New(root).Of(1).Container().Limit(); ok {
			t.Error("a limit with no cgroup mounted")
		}
		if m := Split(50, func(key string) (int64, bool) { return sysfile.Field([]byte(stat), key) }); m.Used < 0 || m.Used > 50 {
			t.Errorf("%d bytes used of 50", m.Used)
		}
	})
}
