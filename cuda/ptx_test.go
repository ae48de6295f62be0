package cuda

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/standin"
)

var update = flag.Bool("update", false, "write the PTX files")

func tool(t *testing.T, release, name string, args ...string) string {
	out, err := exec.CommandContext(t.Context(), filepath.Join(standin.Toolkit(t, release), "bin", name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func TestPTXMatchesSource(t *testing.T) {
	headers := standin.Headers(standin.Toolkit(t, "12.0"))
	for arch, embedded := range map[string]string{"50": ptx50, "90": ptx90} {
		file := "kernels_" + arch + ".ptx"
		if !*update {
			file = filepath.Join(t.TempDir(), file)
		}
		tool(t, "12.0", "nvcc", "-ptx", "-arch=compute_"+arch, "-I", headers, "-ccbin", lab.Program(t, "g++"), "-o", file, "kernels.cu")
		fresh, err := os.ReadFile(file)
		lab.Check(t, err)
		if !*update && string(fresh) != embedded {
			t.Errorf("kernels_%s.ptx is not what kernels.cu compiles to: run make ptx", arch)
		}
	}
}

func TestPTXAssemblesForEveryGeneration(t *testing.T) {
	for _, c := range []struct{ release, ptx, targets string }{
		{"12.0", "50", "50 52 61 70 75 80 86 87 89"},
		{"12.0", "90", "90"},
		{"12.9", "90", "90 100 120 121"},
	} {
		for target := range strings.FieldsSeq(c.targets) {
			report := tool(t, c.release, "ptxas", "-v", "-Werror", "-arch=sm_"+target, "-o", filepath.Join(t.TempDir(), "out"), "kernels_"+c.ptx+".ptx")
			used := regexp.MustCompile(`Used (\d+) registers`).FindAllStringSubmatch(report, -1)
			if len(used) != 4 || strings.Count(report, " 0 bytes stack frame, 0 bytes spill stores") != 4 {
				t.Errorf("sm_%s: want four kernels that use no stack:\n%s", target, report)
			}
			for _, match := range used {
				if n, _ := strconv.Atoi(match[1]); n > 32 {
					t.Errorf("sm_%s: with %d registers, eight blocks do not fit an SM", target, n)
				}
			}
		}
	}
}

func TestReadsAreWideAndBypassL1(t *testing.T) {
	for ptx, load := range map[string]string{ptx50: "ld.global.cg.v4.u32", ptx90: "ld.global.nc.L1::no_allocate.v4.u32"} {
		if !strings.Contains(ptx, "\n.version 8.0\n") {
			t.Error("driver 525 takes no PTX later than 8.0")
		}
		// Four in flight, in each of three kernels.
		if wide, all := strings.Count(ptx, load), strings.Count(ptx, "ld.global"); wide != 12 || all != 12 {
			t.Errorf("%d of %d loads are %s, want 12 of 12", wide, all, load)
		}
	}
	if strings.Contains(ptx50, "griddepcontrol") || !strings.Contains(ptx90, "griddepcontrol.wait") {
		t.Error("dependent launch belongs in the sm_90 file alone")
	}
}
