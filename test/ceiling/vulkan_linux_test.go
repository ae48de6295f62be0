package ceiling

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"llmtop/test/lab"
	"llmtop/test/standin"
)

var (
	vulkanBesideNVML = []string{standin.Vulkan, standin.NVML}
	quickVulkan      = []string{"--api", "vulkan", "--sizes-mib", "8", "--iters", "1", "--timeout", "2m"}
)

// mostMiB is what the Vulkan stand-in has given out in all.
func mostMiB(u *lab.User) (most int) {
	for _, match := range regexp.MustCompile(`vulkan_mib (\d+)`).FindAllStringSubmatch(driverLog(u), -1) {
		most, _ = strconv.Atoi(match[1])
	}
	return most
}

// Lavapipe's buffers hold 128 MiB at most, so the larger read spans two.
func TestVulkanKernelPassesItsChecksumAndTheValidationLayers(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, vulkanBesideNVML, "FREE_MIB=800", "FILLED_MIB=130")
	settings, complaints := filepath.Join(u.Home, "vk_layer_settings.txt"), filepath.Join(u.Home, "complaints")
	lab.Check(t, os.WriteFile(settings, []byte(strings.Join([]string{
		"khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG",
		"khronos_validation.report_flags = error,warn",
		"khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
		"khronos_validation.log_filename = " + complaints,
	}, "\n")), 0o600))
	u.Env = append(u.Env, "VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation", "VK_LAYER_SETTINGS_PATH="+settings)

	lines, _ := measure(t, u, "--api", "vulkan", "--sizes-mib", "3,130", "--iters", "2")
	said, err := os.ReadFile(complaints) // the layer makes the file as it starts
	if err != nil || len(said) > 0 {
		t.Errorf("the validation layers: %v\n%s", err, said)
	}
	if len(lines) != 3 || lines[0].API != "vulkan" || !lab.Within(lines[0].Theoretical, 3352, 0.001) {
		t.Fatalf("%+v", lines)
	}
	for i, size := range []int64{3, 130} {
		l := lines[i+1]
		keys := strings.Join(slices.Sorted(maps.Keys(l.raw)), " ")
		sound := l.Test == "read" && l.Bytes == size*mib && l.Iters == 2 && lab.Within(l.GBs, float64(l.Bytes)/l.Ms/1e6, 0.02)
		if !sound || keys != "blocks_per_sm bytes device gbs gbs_best iters ms_median schema test" {
			t.Errorf("%s", l.raw)
		}
	}
}

func TestVulkanFailureGivesAReasonAndNoFigure(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	for setting, reason := range map[string]string{
		"LOST_TILES=1":          "checksum",
		"SOFTWARE=1":            "no Vulkan driver for it",
		"FREE_MIB=600":          "too full",
		"vkCreateDevice=-3":     "vkCreateDevice: error -3",
		"vkAllocateMemory=-2":   "memory is full",
		"vkQueueWaitIdle=-4":    "lost or reset",
		"vkQueueWaitIdle=crash": "crashed",
		"vkCreateDevice=hang":   "driver does not answer",
	} {
		t.Run(setting, func(t *testing.T) {
			// With little free, little is read to flush the caches.
			u, args := withGPU(t, vulkanBesideNVML, "FREE_MIB=800", "FILLED_MIB=8", setting), append([]string{"bandwidth", "--json"}, quickVulkan...)
			if strings.HasSuffix(setting, "hang") {
				args = append(args, "--timeout", "1s")
			}
			result := u.Run(t, args...)
			gaveFigure := len(savedFiles(u)) > 0 || strings.Contains(result.Stdout, `"gbs"`)
			if result.Code != 1 || !strings.Contains(result.Stderr, reason) || gaveFigure {
				t.Errorf("want %q, got %+v", reason, result)
			}
			if setting == "FREE_MIB=600" && driverLog(u) != "" {
				t.Error("it opened a full GPU")
			}
		})
	}
}

// fitCard makes a card the only one of an isolated test's machine.
func fitCard(t *testing.T, driver, id, slot string, files ...string) {
	if err := unix.Mount("cards", "/sys/class", "tmpfs", 0, ""); err != nil {
		lab.Skip(t, "/sys/class cannot be covered here: %v", err)
	}
	files = append(files, "uevent", fmt.Sprintf("DRIVER=%s\nPCI_ID=%s\nPCI_SLOT_NAME=%s\n", driver, id, slot), "drm/renderD128/dev", "")
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join("/sys/class/drm/card0/device", file[0])
		lab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		lab.Check(t, os.WriteFile(path, []byte(file[1]), 0o644))
	}
}

func fitRadeon(t *testing.T, freeMiB int64) {
	fitCard(t, "amdgpu", "1002:744C", "0000:03:00.0", "revision", "0xc8",
		"mem_info_vram_total", fmt.Sprint(24576*mib), "mem_info_vram_used", fmt.Sprint((24576-freeMiB)*mib))
}

func TestAMDCardIsMeasuredByDefaultWithinHalfOfWhatIsFree(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	// Vulkan's own budget says far more, so the kernel driver's figure must bound it.
	u := withGPU(t, []string{standin.Vulkan}, "FILLED_MIB=8")
	fitRadeon(t, 800)
	shown := func() string {
		b := u.Watch(t, "1").Next(t).Hosts[0].GPUs[0].Bandwidth
		return fmt.Sprint(b.Source, " ", b.GBs)
	}
	if got := shown(); got != "datasheet 960" {
		t.Errorf("before: %s", got)
	}
	lines, _ := measure(t, u, "--sizes-mib", "8", "--iters", "1")
	if got := shown(); got != fmt.Sprint("measured ", best(lines).GBs) {
		t.Errorf("after: %s", got)
	}

	// The card is lost once the memory for the default sizes is taken, which spares the CPU from reading it all.
	u.Env = append(u.Env, "STANDIN_vkQueueWaitIdle=-4")
	stderr := u.Run(t, "bandwidth", "--timeout", "2m").Stderr
	if taken := mostMiB(u); taken > 400 || taken < 384 || !strings.Contains(stderr, "cut to fit") {
		t.Errorf("took %d MiB of 800\n%s", taken, stderr)
	}
}

func TestCardThatVulkanDoesNotReachLeavesRAMToBeMeasured(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, []string{standin.Vulkan}, "PCI_BUS=4")
	fitRadeon(t, 20000)
	lines, stderr := measure(t, u, "--sizes-mib", "8", "--iters", "1")
	if lines[0].Device != "cpu" || !strings.Contains(stderr, "GPU 0 is left out: there is no Vulkan driver") {
		t.Errorf("%s\n%s", lines[0].raw, stderr)
	}
	if named := u.Run(t, "bandwidth", "--device", "0"); named.Code != 1 || !strings.Contains(named.Stderr, "mesa-vulkan-drivers") {
		t.Errorf("%+v", named)
	}
}

func TestIntegratedGPUIsMeasuredOnlyWhenNamed(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u := withGPU(t, []string{standin.Vulkan}, "UNIFIED=1", "NO_PCI=1", "FREE_MIB=800", "FILLED_MIB=8")
	fitCard(t, "i915", "8086:A780", "0000:00:02.0")
	lines, stderr := measure(t, u, "--sizes-mib", "8", "--iters", "1")
	if lines[0].Device != "cpu" || !strings.Contains(stderr, "--device 0") {
		t.Errorf("%s\n%s", lines[0].raw, stderr)
	}
	if lines, _ = measure(t, u, "--sizes-mib", "8", "--iters", "1", "--device", "0"); lines[0].API != "vulkan" {
		t.Errorf("%s", lines[0].raw)
	}
}
