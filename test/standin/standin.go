// Package standin builds stand-ins for NVIDIA's driver and management libraries
// from the real headers, and one that passes Mesa's lavapipe off as a Vulkan GPU,
// for tests on machines without a GPU. Their sources, in source/, show
// the STANDIN_* variables that steer them.
package standin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"llmtop/test/lab"
)

// The libraries' names.
const (
	Driver = "libcuda.so.1"
	NVML   = "libnvidia-ml.so.1"
	Vulkan = "libvulkan.so.1"
)

// UUID is that of the stand-ins' GPU with that index.
func UUID(index int) string { return fmt.Sprintf("GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae%02x", index) }

// Toolkit returns the folder of a CUDA release such as "12.0", or skips the test.
func Toolkit(t testing.TB, release string) string {
	dir := filepath.Join(lab.Dir(t), "cuda-"+release)
	if _, err := os.Stat(filepath.Join(dir, "bin", "ptxas")); err != nil {
		lab.Skip(t, "CUDA %s is not installed: run make lab", release)
	}
	return dir
}

// Headers is where a toolkit has them.
func Headers(toolkit string) string {
	return filepath.Join(toolkit, "targets", "x86_64-linux", "include")
}

const lavapipe = "/usr/share/vulkan/icd.d/lvp_icd*.json"

// NeedVulkan skips the test unless Vulkan's header, lavapipe and the validation layers are installed.
func NeedVulkan(t testing.TB) {
	installed(t, "/usr/include/vulkan/vulkan.h")
	installed(t, lavapipe)
	installed(t, "/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
}

func installed(t testing.TB, pattern string) string {
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		lab.Skip(t, "there is no %s: install libvulkan-dev, mesa-vulkan-drivers and vulkan-validationlayers", pattern)
	}
	return paths[len(paths)-1]
}

// Library returns the path of a stand-in, alone in its folder. The driver is
// built from the oldest header that llmtop supports.
func Library(t testing.TB, name string) string {
	_, self, _, _ := runtime.Caller(0)
	sources := filepath.Join(filepath.Dir(self), "source")
	var source, option string
	switch name {
	case Driver:
		source, option = "driver.cpp", "-isystem"+Headers(Toolkit(t, "12.0"))
	case NVML:
		source, option = "nvml.cpp", "-isystem"+Headers(Toolkit(t, "12.9"))
	case Vulkan:
		NeedVulkan(t)
		source, option = "vulkan.cpp", fmt.Sprintf("-DREAL_LOADER=%q", installed(t, "/usr/lib/*/"+Vulkan))
	}
	hash := sha256.New()
	for _, file := range []string{source, "standin.h", "../../../cuda/kernels.cu"} {
		text, err := os.ReadFile(filepath.Join(sources, file))
		lab.Check(t, err)
		hash.Write(text)
	}
	path := filepath.Join(lab.Dir(t), fmt.Sprintf("standin-%x", hash.Sum(nil)[:6]), name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	lab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	partial := fmt.Sprintf("%s.%d.%x", path, os.Getpid(), sha256.Sum256([]byte(t.Name())))
	build := exec.CommandContext(t.Context(), lab.Program(t, "g++"), "-O2", "-Wall", "-Werror", "-Wno-unknown-pragmas", "-shared", "-fPIC",
		"-std=c++17", option, "-I", filepath.Join(sources, "../../../cuda"), "-o", partial, filepath.Join(sources, source))
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	lab.Check(t, os.Rename(partial, path))
	return path
}

// Env makes a program load these stand-ins, with settings such as "FREE_MIB=1024".
func Env(t testing.TB, libraries []string, settings ...string) []string {
	var folders []string
	for _, name := range libraries {
		folders = append(folders, filepath.Dir(Library(t, name)))
	}
	env := []string{"LD_LIBRARY_PATH=" + strings.Join(folders, ":")}
	if slices.Contains(libraries, Vulkan) {
		env = append(env, "VK_ICD_FILENAMES="+installed(t, lavapipe), "LP_NUM_THREADS=1")
	}
	for _, setting := range settings {
		env = append(env, "STANDIN_"+setting)
	}
	return env
}
