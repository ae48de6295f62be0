package vulkan

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Identity names a GPU in the ways that its kernel driver does. Any one that matches is enough.
type Identity struct {
	// UUID is written as nvidia-smi writes it.
	UUID string `json:"uuid,omitempty"`
	// PCI is an address such as "0000:03:00.0".
	PCI string `json:"pci,omitempty"`
	// RenderNode is the N of /dev/dri/renderDN.
	RenderNode int `json:"render_node,omitempty"`
}

// matches goes by the address where both have one: a node's number can differ in a container.
func (id Identity) matches(other Identity) bool {
	switch {
	case id.UUID != "":
		return strings.EqualFold(id.UUID, other.UUID)
	case id.PCI != "" && other.PCI != "":
		return id.PCI == other.PCI
	}
	return id.RenderNode != 0 && id.RenderNode == other.RenderNode
}

// physical is a GPU as a Vulkan driver describes it.
type physical struct {
	handle     handle
	identity   Identity
	properties properties
	hasBudget  bool
}

// find passes over drivers that run on the CPU, such as lavapipe: their figure would be that of the RAM.
func (vk *api) find(wanted Identity) (*physical, error) {
	handles := make([]handle, 64)
	count := uint32(len(handles))
	// The loader also fails here when no driver finds a GPU.
	if vk.listDevices(vk.instance, &count, &handles[0]) < 0 {
		count = 0
	}
	for _, h := range handles[:count] {
		p := vk.describe(h)
		usable := p.properties.deviceType != deviceCPU && p.properties.apiVersion >= version11
		if usable && wanted.matches(p.identity) {
			return p, nil
		}
	}
	return nil, fmt.Errorf("there is %w: %s", ErrNoDriver, install)
}

func (vk *api) describe(h handle) *physical {
	extensions := vk.extensions(h)
	p := &physical{handle: h, hasBudget: slices.Contains(extensions, "VK_EXT_memory_budget")}
	id := &idProperties{header: header{kind: typeIDProperties}}
	pci := &pciProperties{header: header{kind: typePCIProperties}}
	drm := &drmProperties{header: header{kind: typeDRMProperties}}
	p.properties.kind = typeProperties
	p.properties.chain(&id.header)
	hasPCI := slices.Contains(extensions, "VK_EXT_pci_bus_info")
	if hasPCI {
		p.properties.chain(&pci.header)
	}
	if slices.Contains(extensions, "VK_EXT_physical_device_drm") {
		p.properties.chain(&drm.header)
	}
	vk.properties(h, &p.properties)

	u := id.uuid
	p.identity.UUID = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
	if hasPCI {
		p.identity.PCI = fmt.Sprintf("%04x:%02x:%02x.%x", pci.domain, pci.bus, pci.device, pci.function)
	}
	if drm.hasRender != 0 {
		p.identity.RenderNode = int(drm.renderMinor)
	}
	return p
}

func (vk *api) extensions(physical handle) []string {
	var count uint32
	if vk.listExtensions(physical, 0, &count, nil) < 0 || count == 0 {
		return nil
	}
	list := make([]extension, count)
	if vk.listExtensions(physical, 0, &count, &list[0]) < 0 {
		return nil
	}
	names := make([]string, count)
	for i := range names {
		names[i] = unix.ByteSliceToString(list[i].name[:])
	}
	return names
}

// computeQueue finds a family of queues that computes and tells the time.
func (vk *api) computeQueue(physical handle) (family, timestampBits uint32, found bool) {
	families := make([]queueFamily, 32)
	count := uint32(len(families))
	vk.listQueues(physical, &count, &families[0])
	for i, f := range families[:count] {
		if f.flags&queueCompute != 0 && f.timestampBits > 0 {
			return uint32(i), f.timestampBits, true
		}
	}
	return 0, 0, false
}
