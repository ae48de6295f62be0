package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/sample"
)

// sizeBits bounds a size, so that sums of them cannot overflow.
const sizeBits = 42

// folder is one of sysfs or procfs. A file that cannot be read is empty.
type folder string

func (f folder) text(name string) string {
	b, _ := os.ReadFile(filepath.Join(string(f), name))
	return strings.TrimSpace(string(b))
}

func (f folder) figure(name string, unit float64) *float64 {
	if v := figure(f.text(name)); v != nil {
		return new(*v / unit)
	}
	return nil
}

func (f folder) glob(pattern string) []folder {
	paths, _ := filepath.Glob(filepath.Join(string(f), pattern))
	folders := make([]folder, len(paths))
	for i, path := range paths {
		folders[i] = folder(path)
	}
	return folders
}

// sum is nil if any of the files is missing.
func (f folder) sum(names ...string) *int64 {
	var total int64
	for _, name := range names {
		v, err := strconv.ParseUint(f.text(name), 10, sizeBits)
		if err != nil {
			return nil
		}
		total += int64(v)
	}
	return &total
}

// valueOf finds the rest of the line that starts with key.
func valueOf(text, key string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, key); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func readAMD(root string, pids []int) []sample.GPU {
	var gpus []sample.GPU
	for _, card := range folder(root).glob("sys/class/drm/card*") {
		if strings.Contains(filepath.Base(string(card)), "-") { // a connector
			continue
		}
		dev := card + "/device"
		uevent := dev.text("uevent")
		if dev.text("vendor") != "0x1002" || dev.text("mem_info_vram_total") == "" {
			continue
		}
		slot := valueOf(uevent, "PCI_SLOT_NAME=")
		g := sample.GPU{Maker: sample.AMD, Device: sample.Clean("amd-" + slot)}
		// Reading a sensor would wake a card that sleeps.
		if dev.text("power/runtime_status") != "suspended" {
			readSensors(dev, &g)
		}
		g.Name = sample.Clean(cmp.Or(g.Name, "AMD GPU "+valueOf(uevent, "PCI_ID=")))
		used, total := []string{"mem_info_vram_used"}, []string{"mem_info_vram_total"}
		if g.Unified { // an APU holds a model in both
			used, total = append(used, "mem_info_gtt_used"), append(total, "mem_info_gtt_total")
		}
		g.MemoryUsed, g.MemoryTotal = dev.sum(used...), dev.sum(total...)
		if g.MemoryUsed != nil && g.MemoryTotal != nil {
			g.MemoryFree = new(max(0, *g.MemoryTotal-*g.MemoryUsed))
		}
		g.Processes = amdProcesses(folder(root), dev, slot, g.Unified, pids)
		gpus = append(gpus, g)
	}
	return gpus
}

func readSensors(dev folder, g *sample.GPU) {
	g.Name = dev.text("product_name")
	g.BusyPercent, g.BusPercent = dev.figure("gpu_busy_percent", 1), dev.figure("mem_busy_percent", 1)
	// The third byte is the table's format: 1 for cards, 2 and 3 for APUs.
	if metrics, _ := os.ReadFile(string(dev) + "/gpu_metrics"); len(metrics) > 2 {
		g.Unified = metrics[2] >= 2
	}
	for _, hwmon := range dev.glob("hwmon/hwmon*") {
		g.PowerWatts = cmp.Or(hwmon.figure("power1_average", 1e6), hwmon.figure("power1_input", 1e6))
		g.TemperatureC = cmp.Or(hwmon.figure("temp1_input", 1e3), hwmon.figure("temp2_input", 1e3))
		g.Unified = g.Unified || hwmon.text("in1_label") == "vddnb"
	}
}

// amdProcesses takes ROCm's processes from KFD, which any user can read, and adds
// what the descriptors of pids show, which covers Vulkan.
func amdProcesses(root, dev folder, slot string, unified bool, pids []int) []sample.GPUProcess {
	held := map[int]int64{}
	for _, node := range root.glob("sys/class/kfd/kfd/topology/nodes/*") {
		if len(dev.glob("drm/renderD"+valueOf(node.text("properties"), "drm_render_minor "))) == 0 {
			continue
		}
		file := "vram_" + node.text("gpu_id")
		for _, process := range root.glob("sys/class/kfd/kfd/proc/*") {
			if pid, err := strconv.Atoi(filepath.Base(string(process))); err == nil {
				held[pid] = *cmp.Or(process.sum(file), new(int64))
			}
		}
	}
	for _, pid := range pids {
		held[pid] = max(held[pid], drmMemory(root+folder(fmt.Sprintf("/proc/%d", pid)), slot, unified))
	}
	var list []sample.GPUProcess
	for _, pid := range slices.Sorted(maps.Keys(held)) {
		if held[pid] > 0 {
			list = append(list, sample.GPUProcess{PID: pid, Bytes: new(held[pid])})
		}
	}
	return list
}

func drmMemory(process folder, slot string, unified bool) int64 {
	regions := []string{"vram"}
	if unified {
		regions = append(regions, "gtt")
	}
	var total int64
	counted := map[string]bool{} // descriptors can share a client
	for _, fd := range process.glob("fd/*") {
		if target, _ := os.Readlink(string(fd)); !strings.HasPrefix(target, "/dev/dri/") {
			continue
		}
		info := process.text("fdinfo/" + filepath.Base(string(fd)))
		client := valueOf(info, "drm-client-id:")
		if valueOf(info, "drm-pdev:") != slot || counted[client] {
			continue
		}
		counted[client] = true
		for _, region := range regions {
			amount, unit, _ := strings.Cut(cmp.Or(valueOf(info, "drm-memory-"+region+":"), valueOf(info, "drm-resident-"+region+":")), " ")
			shift := map[string]int{"KiB": 10, "MiB": 20}[unit]
			if n, err := strconv.ParseUint(amount, 10, sizeBits-shift); err == nil {
				total += int64(n) << shift
			}
		}
	}
	return total
}
