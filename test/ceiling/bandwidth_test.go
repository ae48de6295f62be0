// Package ceiling tests measurements, and the ceilings drawn from them, through the binary.
package ceiling

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/standin"
)

const mib = 1 << 20

// line is any of those that `llmtop bandwidth --json` prints.
type line struct {
	Test, Device, Name, CC, API string
	Bytes                       int64
	BytesPerLaunch              int64 `json:"bytes_per_launch"`
	BlocksPerSM                 int   `json:"blocks_per_sm"`
	Schema, Iters               int
	Launches                    int
	PDL                         bool
	GBs                         float64
	Theoretical                 float64 `json:"theoretical_gbs"`
	Ms                          float64 `json:"ms_median"`
	Us                          float64 `json:"us_per_launch"`
	raw                         map[string]json.RawMessage
}

// measure looks for servers that it would slow, so its test must be Isolated. A stand-in GPU runs on the CPU, and is slow on a busy one.
func measure(t testing.TB, u *lab.User, args ...string) (lines []line, stderr string) {
	t.Helper()
	result := u.Run(t, append([]string{"bandwidth", "--json", "--timeout", "2m"}, args...)...)
	if result.Code != 0 {
		t.Fatalf("exit %d: %s", result.Code, result.Stderr)
	}
	for text := range strings.Lines(result.Stdout) {
		var l line
		lab.Check(t, json.Unmarshal([]byte(text), &l))
		lab.Check(t, json.Unmarshal([]byte(text), &l.raw))
		lines = append(lines, l)
	}
	return lines, result.Stderr
}

// best is the best read at the largest size.
func best(lines []line) (top line) {
	for _, l := range lines {
		if l.Test == "read" && (l.Bytes > top.Bytes || (l.Bytes == top.Bytes && l.GBs > top.GBs)) {
			top = l
		}
	}
	return top
}

var (
	both  = []string{standin.Driver, standin.NVML}
	quick = []string{"--sizes-mib", "8", "--graph-mib", "1", "--iters", "3"}
)

func withGPU(t testing.TB, libraries []string, settings ...string) *lab.User {
	u := lab.NewUser(t)
	u.Env = append(u.Env, standin.Env(t, libraries, append([]string{"BUSY=0", "LOG=" + filepath.Join(u.Home, "log")}, settings...)...)...)
	return u
}

func driverLog(u *lab.User) string {
	text, _ := os.ReadFile(filepath.Join(u.Home, "log"))
	return string(text)
}

func savedFiles(u *lab.User) []string {
	files, _ := filepath.Glob(filepath.Join(u.StateDir, "bandwidth", "*"))
	return files
}

func TestRunOnTheStandIn(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	checkRun(t, []int{8, 32}, []int{1, 2}, "--sizes-mib", "8,32", "--graph-mib", "1,2")
}

// BenchmarkDefaultRunOnTheStandIn checks the default sizes, for which the CPU has to move some 20 GiB.
func BenchmarkDefaultRunOnTheStandIn(b *testing.B) {
	if !lab.Isolated(b) {
		return
	}
	checkRun(b, []int{8, 32, 128, 512, 1024}, []int{1, 4, 16})
}

// checkRun expects the lines of these sizes, in MiB. The stand-in reads at 3000 GB/s after 2 µs, and faster from an L2 that was not flushed.
func checkRun(t testing.TB, sizes, graphSizes []int, args ...string) {
	u := withGPU(t, both)
	lines, _ := measure(t, u, args...)
	want := []string{"device 0 0 false"}
	for _, test := range []string{"read", "copy"} {
		for _, size := range sizes {
			want = append(want, fmt.Sprint(test, " ", size, " 4 false"), fmt.Sprint(test, " ", size, " 8 false"))
		}
	}
	for _, size := range graphSizes {
		want = append(want, fmt.Sprint("graph_read ", size, " 0 false"), fmt.Sprint("graph_read ", size, " 0 true"))
	}
	keys := map[string]string{
		"device":     "api bus_bits cc device kernel l2_bytes mem_clock_khz name schema sms test theoretical_gbs threads",
		"read":       "blocks_per_sm bytes device gbs gbs_best iters ms_median schema test",
		"copy":       "blocks_per_sm bytes device gbs iters ms_median schema test",
		"graph_read": "bytes_per_launch device gbs iters launches pdl schema test us_per_launch",
	}
	var got []string
	for _, l := range lines {
		got = append(got, fmt.Sprint(l.Test, " ", (l.Bytes+l.BytesPerLaunch)/mib, " ", l.BlocksPerSM, " ", l.PDL))
		moved, start, us := float64(l.Bytes), 2.0, l.Ms*1000
		switch l.Test {
		case "copy":
			moved *= 2
		case "graph_read":
			if moved, us = float64(l.BytesPerLaunch), l.Us; l.PDL {
				start = (2 + 31*0.5) / 32
			}
		}
		if strings.Join(slices.Sorted(maps.Keys(l.raw)), " ") != keys[l.Test] || l.Schema != 1 {
			t.Errorf("keys of %s", l.raw)
		}
		if wantUs := start + moved/3e6; l.Test != "device" && (l.Iters != 30 || !lab.Within(us, wantUs, 0.001) || !lab.Within(l.GBs, moved/wantUs/1e3, 0.001)) {
			t.Errorf("want %.3f µs of %s", wantUs, l.raw)
		}
	}
	if !slices.Equal(got, want) || lines[0].CC != "9.0" || !lab.Within(lines[0].Theoretical, 3352, 0.001) {
		t.Errorf("%+v\n got %q\nwant %q", lines[0], got, want)
	}

	b := u.Watch(t, fmt.Sprint(lab.FreePort(t))).Next(t).Hosts[0].GPUs[0].Bandwidth
	if b == nil || b.GBs != best(lines).GBs || b.Source != "measured" || b.MeasuredAt == nil {
		t.Errorf("the monitor shows %+v, not the %v measured", b, best(lines).GBs)
	}
	if info, err := os.Stat(savedFiles(u)[0]); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the saved file: %v, %v", info, err)
	}
}

func TestDependentLaunchNeedsHopperAndANewDriver(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	for _, setting := range []string{"MAJOR=8", "MAJOR=5", "VERSION=12020"} {
		lines, _ := measure(t, withGPU(t, both, setting), quick...)
		if last := lines[len(lines)-1]; last.Test != "graph_read" || last.PDL {
			t.Errorf("%s: the last line is %s", setting, last.raw)
		}
	}
}

func TestOneGiBOfFreeVRAMIsEnough(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	for _, l2 := range []string{"6", "50", "126"} {
		u := withGPU(t, both, "FREE_MIB=1024", "L2_MIB="+l2)
		lines, stderr := measure(t, u, "--sizes-mib", "1024", "--graph-mib", "1", "--iters", "1")
		left, _ := strconv.Atoi(regexp.MustCompile(`free_mib (\d+)`).FindStringSubmatch(driverLog(u))[1])
		if top := best(lines); left < 256 || top.Bytes < 128*mib || top.GBs > 3000 || !strings.Contains(stderr, "cut to fit") || len(savedFiles(u)) != 1 {
			t.Errorf("L2 of %s MiB: %d MiB left, best %s\n%s", l2, left, top.raw, stderr)
		}
	}
}

func TestOneGiBIsEnoughBesideALargeCacheAndContext(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, both, "FREE_MIB=1024", "L2_MIB=126", "CONTEXT_MIB=620")
	lines, stderr := measure(t, u, "--iters", "3")
	left, _ := strconv.Atoi(regexp.MustCompile(`free_mib (\d+)`).FindStringSubmatch(driverLog(u))[1])
	if top := best(lines); left < 200 || top.GBs > 3000 || !strings.Contains(stderr, "rough") || len(savedFiles(u)) != 1 {
		t.Errorf("%d MiB left, best %s\n%s", left, top.raw, stderr)
	}
}

// On DGX Spark the driver calls only unused RAM free, of which a full page cache leaves little.
func TestUnifiedGPUIsMeasuredBesideAFullPageCache(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, both, "UNIFIED=1", "REPORTED_FREE_MIB=100")
	if lines, stderr := measure(t, u, "--sizes-mib", "128", "--graph-mib", "1", "--iters", "3"); best(lines).Bytes != 128*mib {
		t.Errorf("%s\n%s", best(lines).raw, stderr)
	}
}

func TestDeviceIsNvidiaSMIsIndex(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	for _, u := range []*lab.User{withGPU(t, both, "GPUS=3", "SHUFFLED=1"), withGPU(t, both[:1], "GPUS=3")} {
		u.Env = append(u.Env, "CUDA_VISIBLE_DEVICES=1")
		lines, _ := measure(t, u, append(quick, "--device", "2")...)
		if files := savedFiles(u); lines[0].Name != "NVIDIA Stand-in 2" || len(files) != 1 || !strings.Contains(files[0], standin.UUID(2)) {
			t.Errorf("measured %q, saved %q", lines[0].Name, files)
		}
	}
	u := withGPU(t, both, "GPUS=2")
	if measure(t, u, quick...); len(savedFiles(u)) != 2 {
		t.Errorf("with no --device, it saved %q", savedFiles(u))
	}
}

func TestFailureGivesAReasonAndOnlyAWholeFigure(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	cases := map[string]string{
		"VERSION=11080":                  "too old (CUDA 11.8): llmtop needs NVIDIA driver 525",
		"MAJOR=3":                        "compute capability 3.0",
		"cuInit=100":                     "finds no GPU",
		"cuInit=803":                     "reboot",
		"nvmlInit_v2=9":                  "not loaded",
		"cuModuleLoadData=222":           "driver 525",
		"cuDevicePrimaryCtxRetain=46":    "exclusive mode",
		"FREE_MIB=600":                   "too full",
		"FREE_MIB=800":                   "too full",
		"cuMemAlloc_v2=2":                "memory is full",
		"GBS=90000":                      "from its cache",
		"MIG=1":                          "MIG",
		"LOST_BLOCKS=1":                  "checksum",
		"cuStreamSynchronize=700":        "CUDA_ERROR_ILLEGAL_ADDRESS",
		"cuLaunchKernelEx=crash":         "crashed",
		"nvmlInit_v2=hang":               "driver does not answer",
		"cuInit=hang":                    "driver does not answer",
		"cuStreamSynchronize=hang":       "driver does not answer",
		"cuGraphInstantiateWithFlags=99": "cuGraphInstantiate: error 99",
	}
	for call := range strings.FieldsSeq(`cuDeviceGetCount cuDeviceGet cuDeviceGetUuid_v2 cuDeviceGetName cuDeviceGetAttribute cuCtxSetCurrent
		cuModuleGetFunction cuStreamCreate cuEventCreate cuMemGetInfo_v2 cuMemcpyDtoH_v2 cuEventRecord cuEventElapsedTime cuLaunchKernelEx
		cuStreamBeginCapture_v2 cuStreamEndCapture cuGraphLaunch`) {
		cases[call+"=1"] = strings.TrimSuffix(call, "_v2") + ": CUDA_ERROR_INVALID_VALUE"
	}
	for setting, reason := range cases {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			u, args := withGPU(t, both, "L2_MIB=4", setting), append([]string{"bandwidth", "--json", "--timeout", "2m"}, quick...)
			if strings.HasSuffix(setting, "hang") {
				args = append(args, "--timeout", "1s")
			}
			result := u.Run(t, args...)
			afterReads := strings.Contains(setting, "Graph") || strings.Contains(setting, "Capture")
			late := afterReads || strings.Contains(setting, "GBS")
			if result.Code != 1 || !strings.Contains(result.Stderr, reason) || (len(savedFiles(u)) > 0) != afterReads || (!late && strings.Contains(result.Stdout, `"gbs"`)) {
				t.Errorf("want %q, got %+v", reason, result)
			}
			if setting == "FREE_MIB=600" && driverLog(u) != "" {
				t.Error("it made a context on a full GPU")
			}
		})
	}
}

func TestBusyGPUGivesAMarkedFigure(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, both, "BUSY=97")
	_, stderr := measure(t, u, quick...)
	if doctor := u.Run(t, "doctor", fmt.Sprint(lab.FreePort(t))).Stdout; !strings.Contains(stderr, "was busy") || !strings.Contains(doctor, "too low") {
		t.Errorf("%s\n%s", stderr, doctor)
	}
}

func TestBriefMeasurementOnlyReads(t *testing.T) {
	t.Parallel()
	for job, reads := range map[string]int{`"gpu": 0, "sizes_mib": [8, 32]`: 2, `"sizes_mib": [32]`: 1} {
		out := withGPU(t, both).Run(t, "measure", `{"brief": true, "iters": 1, `+job+`}`).Stdout
		if strings.Count(out, `"gbs"`) != reads || strings.Count(out, `"bytes":33554432`) != reads || !strings.Contains(out, `"done"`) {
			t.Errorf("%s: %s", job, out)
		}
	}
}

func TestNoDriver(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	if _, err := os.Stat("/proc/driver/nvidia"); err == nil {
		t.Skip("this machine has one")
	}
	result := lab.NewUser(t).Run(t, "bandwidth", "--device", "0")
	if result.Code != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, "--device cpu") {
		t.Errorf("%+v", result)
	}
}

func TestInterruptEndsTheChild(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, both, "cuStreamSynchronize=hang")
	running := u.Start(t, append([]string{"bandwidth"}, quick...)...)
	lab.Until(t, "the child's allocation", func() bool { return strings.Contains(driverLog(u), "free_mib") })
	children := (&lab.Process{PID: running.PID}).Children()
	mapped, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", running.PID))
	if err != nil || len(children) != 1 || strings.Contains(string(mapped), standin.Driver) {
		t.Fatalf("the driver belongs in one child, and there alone: %v, %v", children, err)
	}
	if result := running.Stop(t, syscall.SIGINT); result.Code != 130 {
		t.Errorf("%+v", result)
	}
	lab.Until(t, "the child's end", func() bool {
		mapped, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", children[0]))
		return len(mapped) == 0
	})
}

func TestRAMLines(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	lines, _ := measure(t, lab.NewUser(t), "--device", "cpu", "--sizes-mib", "8,64", "--iters", "3")
	var got []string
	for _, l := range lines {
		got = append(got, fmt.Sprint(l.Test, l.Bytes/mib))
		nulls, moved := "blocks_per_sm", float64(l.Bytes)
		switch l.Test {
		case "device":
			nulls = "api cc sms l2_bytes bus_bits mem_clock_khz theoretical_gbs"
		case "copy":
			moved *= 2
		}
		for key := range strings.FieldsSeq(nulls) {
			if string(l.raw[key]) != "null" {
				t.Errorf("%s is not null in %s", key, l.raw)
			}
		}
		if l.Test != "device" && (l.Iters != 3 || !lab.Within(l.GBs, moved/l.Ms/1e6, 0.01)) {
			t.Errorf("%s", l.raw)
		}
	}
	if fmt.Sprint(got) != "[device0 read8 read64 copy8 copy64]" {
		t.Error(got)
	}
}

func TestRAMMeasuredOnBusyCoresIsMarked(t *testing.T) {
	if !lab.Isolated(t) {
		return
	}
	u := lab.NewUser(t)
	lab.Binary(t)
	var spinners []*lab.Process
	for range 2 * runtime.NumCPU() {
		spinners = append(spinners, lab.Start(t, lab.Command{Args: []string{lab.Program(t, "sh"), "-c", "while :; do :; done"}}))
	}
	_, stderr := measure(t, u, "--device", "cpu", "--sizes-mib", "512", "--iters", "3")
	for _, spinner := range spinners {
		spinner.Kill()
	}
	if b := u.Watch(t, fmt.Sprint(lab.FreePort(t))).Next(t).Hosts[0].Bandwidth; !strings.Contains(stderr, "was busy") || b == nil || !b.Busy {
		t.Errorf("%+v\n%s", b, stderr)
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	for _, args := range []string{
		"bandwidth --device gpu", "bandwidth --device -1", "bandwidth --iters 0", "bandwidth --api metal", "bandwidth --sizes-mib 0", "bandwidth --sizes-mib 8,x",
		"bandwidth --graph-mib 99999999999999", "bandwidth --timeout 0", "watch --bandwidth -5 1", "watch --bandwidth NaN 1", "watch --bandwidth fast 1",
	} {
		words := strings.Fields(args)
		if result := lab.NewUser(t).Run(t, words...); result.Code != 2 || !strings.Contains(result.Stderr, strings.TrimPrefix(words[1], "--")) {
			t.Errorf("%s: %+v", args, result)
		}
	}
}
