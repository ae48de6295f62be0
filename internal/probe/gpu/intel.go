package gpu

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"llmtop/internal/sample"
)

// intelFiles is where one of Intel's two drivers has each figure, below the card's folder.
type intelFiles struct {
	// local and system are the regions in fdinfo.
	local, system []string
	// idleMs counts the time that the GPU slept.
	idleMs string
	// throttled is 1 while the clocks are held down, and so is reason followed by the reason's name.
	throttled, reason string
	// regionsTellFree is set where the region query gives the free bytes, not the used ones.
	regionsTellFree bool
}

var (
	xe = intelFiles{
		local: []string{"vram0", "vram1"}, system: []string{"gtt", "system"},
		idleMs:    "device/tile0/gt0/gtidle/idle_residency_ms",
		throttled: "device/tile0/gt0/freq0/throttle/status", reason: "device/tile0/gt0/freq0/throttle/reason_",
	}
	i915 = intelFiles{
		local: []string{"local0", "local1"}, system: []string{"system0"},
		idleMs:    "gt/gt0/rc6_residency_ms",
		throttled: "gt/gt0/throttle_reason_status", reason: "gt/gt0/throttle_reason_",
		regionsTellFree: true,
	}
)

// integratedSlot is where the GPU of every Intel processor sits.
const integratedSlot = "0000:00:02.0"

// regionQuery gives the reply of a driver's ioctl for its memory regions, or nil.
type regionQuery func(driver, node string) []byte

// intel reads a card of the xe or i915 driver.
type intel struct {
	drm   *drm
	card  *card
	files *intelFiles
	// total is the card's own memory once known. usedHidden is set if the driver then kept back how much is used.
	total      *int64
	usedHidden bool

	idleMs, microjoules counter
}

func newIntel(d *drm, c *card, files *intelFiles) *intel {
	c.fixed.Unified = c.fixed.PCI == integratedSlot
	return &intel{drm: d, card: c, files: files}
}

func (i *intel) regions() (local, system []string) { return i.files.local, i.files.system }

// Both the ioctl and xe's fdinfo wake the card.
func (i *intel) passive() bool { return false }

func (i *intel) readMemory(g *sample.GPU) {
	if g.Unified {
		return
	}
	if !i.usedHidden {
		node := i.drm.root.path("dev/dri/renderD" + strconv.Itoa(g.RenderNode))
		total, used := parseRegions(i.drm.regions(g.Driver, node), i.files.regionsTellFree)
		// Without CAP_PERFMON, both drivers can say that nothing is used. Some always is.
		if total > 0 {
			i.total, i.usedHidden = &total, used == 0
		}
		if used > 0 {
			g.MemoryUsed, g.MemoryFree = &used, new(total-used)
		}
	}
	g.MemoryTotal = i.total
}

// parseRegions sums the card's own memory in a drm_xe_query_mem_regions or a
// drm_i915_query_memory_regions. They differ in their header, and in what follows a region's size.
func parseRegions(reply []byte, tellsFree bool) (total, used int64) {
	const regionBytes, deviceClass = 88, 1
	header := len(reply) % regionBytes
	for region := range slices.Chunk(reply[header:], regionBytes) {
		if binary.NativeEndian.Uint16(region) != deviceClass {
			continue
		}
		size, part := binary.NativeEndian.Uint64(region[8:]), binary.NativeEndian.Uint64(region[16:])
		if size >= 1<<sizeBits || part > size {
			return 0, 0
		}
		if tellsFree {
			part = size - part
		}
		total, used = total+int64(size), used+int64(part)
	}
	return total, used
}

func (i *intel) readSensors(g *sample.GPU, clients []*client, now time.Time) {
	i.readLoad(g, clients, now)
	hwmon := i.card.hwmon
	// The first channel is the whole card, and the second its chip. Some cards leave the first at zero.
	for _, channel := range []string{"1", "2"} {
		energy, _ := hwmon.count("energy" + channel + "_input")
		if energy > 0 {
			g.PowerWatts = i.microjoules.rate(energy, 1e6, now)
			break
		}
	}
	g.PowerLimitWatts = firstFigure(hwmon, 1e6, "power1_max", "power2_max", "power1_cap")
	g.TemperatureC = firstFigure(hwmon, 1e3, "temp1_input", "temp2_input")
	g.Throttled = i.throttled()
}

// readLoad prefers the clients' own times. The time awake is far more under a light
// load, so it stands in only where a server's are not known.
func (i *intel) readLoad(g *sample.GPU, clients []*client, now time.Time) {
	var idleShare *float64
	idleMs, counted := i.card.folder.count(i.files.idleMs)
	if counted {
		idleShare = i.idleMs.rate(idleMs, 1e3, now)
	}
	clientsTell := slices.ContainsFunc(clients, func(c *client) bool { return len(c.engines) > 0 })
	switch {
	case clientsTell && len(g.ClosedPIDs) == 0:
		g.BusyPercent = clientsBusyPercent(clients)
	case idleShare != nil:
		awake := 100 * max(0, 1-*idleShare)
		// A display wakes it for each frame, which says nothing of the load until it never sleeps.
		unclear := i.card.hasDisplay && awake > leastBusyPercent && awake < alwaysAwakePercent
		if !unclear {
			g.BusyPercent, g.BusyIsAwake = &awake, true
		}
	}
}

func (i *intel) throttled() string {
	card := i.card.folder
	if card.text(i.files.throttled) != "1" {
		return ""
	}
	anyOf := func(reasons ...string) bool {
		return slices.ContainsFunc(reasons, func(reason string) bool { return card.text(i.files.reason+reason) == "1" })
	}
	switch {
	case anyOf("thermal", "prochot", "ratl", "vr_thermalert"):
		return sample.ThrottledByHeat
	case anyOf("pl1", "pl2", "pl4", "vr_tdc"):
		return sample.ThrottledByPower
	}
	return ""
}

// staleAfter is the age from which a counter's last value says nothing of the present.
const staleAfter = restFor

// counter turns a count that only grows into a rate.
type counter struct {
	value uint64
	at    time.Time
}

// rate is the growth since the last value, in units a second.
func (c *counter) rate(value uint64, unit float64, now time.Time) *float64 {
	before := *c
	c.value, c.at = value, now
	took := now.Sub(before.at)
	if took <= 0 || took > staleAfter || value < before.value {
		return nil
	}
	return new(float64(value-before.value) / unit / took.Seconds())
}
