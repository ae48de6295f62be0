//go:build linux

package gpucheck

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"llmtop/cuda"
	"llmtop/internal/probe/gpu"
	"llmtop/internal/sample"
	"llmtop/test/lab"
	"llmtop/vulkan"
)

// A tenant is another program on the GPU: this test binary, started with these variables.
const (
	tenantGPU   = "GPU_CHECK_TENANT_GPU"
	tenantBytes = "GPU_CHECK_TENANT_BYTES"
	// tenantMode is "fill", to leave that many bytes free, or "work", to read that many again and again.
	tenantMode = "GPU_CHECK_TENANT_MODE"
	tenantUp   = "the tenant has its memory"
)

func TestMain(m *testing.M) {
	if os.Getenv(tenantMode) == "" {
		os.Exit(m.Run())
	}
	fmt.Println(runTenant())
	os.Exit(1)
}

// startTenant returns once the tenant holds its memory.
func (r *rig) startTenant(t *testing.T, mode string, bytes int64) *lab.Process {
	if r.gpu.Unified && mode == "fill" {
		t.Skip("its memory is the machine's RAM, which is not safe to fill")
	}
	self, err := os.Executable()
	lab.Check(t, err)
	env := []string{tenantMode + "=" + mode, fmt.Sprint(tenantBytes, "=", bytes), fmt.Sprint(tenantGPU, "=", r.gpu.Index)}
	if *rehearsal { // a stand-in's memory is real RAM
		r.pretend("FREE_MIB=%d", bytes/mib+600)
	}
	p := lab.Start(t, lab.Command{Args: []string{self}, Env: append(env, r.env...)})
	lab.Until(t, "the tenant's memory", func() bool {
		if !p.Running() {
			t.Fatal("the tenant ended")
		}
		return strings.Contains(p.Log(), tenantUp)
	})
	return p
}

// tenantDevice is a GPU through either API.
type tenantDevice struct {
	free    int64
	reserve func(dataBytes, flushBytes int64) error
	read    func(bytes int64) error
}

func openTenantDevice(g sample.GPU) (tenantDevice, error) {
	if g.UsesCUDA() {
		d, err := cuda.Open(g.Device, g.Index)
		if err != nil {
			return tenantDevice{}, err
		}
		free, err := d.Free()
		return tenantDevice{free, d.Reserve, func(bytes int64) error {
			_, err := d.Read(bytes, 8, 1000)
			return err
		}}, err
	}
	d, err := vulkan.Open(vulkan.Identity{PCI: g.PCI, RenderNode: g.RenderNode})
	if err != nil {
		return tenantDevice{}, err
	}
	return tenantDevice{d.Free(), d.Reserve, func(bytes int64) error {
		_, err := d.Read(bytes, 1000)
		return err
	}}, nil
}

// runTenant ends only by a failure or a signal.
func runTenant() error {
	index, _ := strconv.Atoi(os.Getenv(tenantGPU))
	bytes, _ := strconv.ParseInt(os.Getenv(tenantBytes), 10, 64)
	var g sample.GPU
	for _, listed := range gpu.NewReader().Read(context.Background(), nil).Devices {
		if listed.Index == index {
			g = listed
		}
	}
	d, err := openTenantDevice(g)
	if err != nil {
		return err
	}
	fill := os.Getenv(tenantMode) == "fill"
	if fill {
		bytes = max(mib, (d.free-bytes)/mib*mib)
	}
	if err := d.reserve(bytes, mib); err != nil {
		return err
	}
	fmt.Println(tenantUp)
	// A stand-in's reads take no time, and would only spin.
	if fill || strings.Contains(g.Name, "Stand-in") {
		time.Sleep(time.Hour)
	}
	for err == nil {
		err = d.read(bytes)
	}
	return err
}
