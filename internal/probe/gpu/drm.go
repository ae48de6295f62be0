package gpu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// drm reads the cards under /sys/class/drm.
type drm struct {
	root folder
	// regions asks an Intel card for its memory.
	regions regionQuery

	cards    []*card
	listedAt time.Time
	wsl      bool
	clients  clients
}

// card is one GPU of the kernel's DRM.
type card struct {
	// folder is the card's own, device that of its bus device, and hwmon that of its sensors.
	folder, device, hwmon folder
	// fixed is what is known of it without asking its driver.
	fixed sample.GPU
	// driver is nil for a card of which llmtop can read no figures.
	driver     cardDriver
	hasDisplay bool
	rest       rest
	// last is nil until the first reading.
	last *sample.GPU
}

// cardDriver reads the figures of one card, in the way of its kernel driver.
type cardDriver interface {
	// regions are the names in fdinfo of the card's own memory, and of the RAM that it maps.
	regions() (local, system []string)
	// readMemory and readSensors fill in g. The clients are those on this card.
	readMemory(g *sample.GPU)
	readSensors(g *sample.GPU, clients []*client, now time.Time)
	// passive reports whether memory and clients can be read without waking the card.
	passive() bool
}

// virtualDrivers have a render node, and no GPU behind it that a model would be put on.
var virtualDrivers = []string{"", "vgem", "vkms", "faux_driver", "vmwgfx", "virtio-pci", "virtio-mmio", "virtio_gpu", "evdi"}

func (d *drm) read(_ context.Context, q query) ([]sample.GPU, error) {
	if q.now.Sub(d.listedAt) >= searchEvery {
		d.listedAt = q.now
		d.list()
	}
	if slices.ContainsFunc(d.cards, func(c *card) bool { return c.driver != nil }) {
		d.clients.find(d.root, q)
	}
	var gpus []sample.GPU
	for _, c := range d.cards {
		gpus = append(gpus, d.readCard(c, q))
	}
	if d.wsl {
		gpus = append(gpus, sample.GPU{Name: "GPU through WSL", Driver: sample.WSLDriver, Device: sample.WSLDriver, Unlisted: true})
	}
	return gpus, nil
}

func (d *drm) readCard(c *card, q query) sample.GPU {
	g := c.fixed
	if c.driver == nil {
		return g
	}
	power := readPowerState(c.device)
	power.canSleep = power.canSleep && !c.hasDisplay
	awake := c.rest.shouldRead(q, power)
	// Only the driver knows how much memory a card has, so the first reading is always made.
	if !awake && !c.driver.passive() && c.last != nil {
		// Its clients hold what they held when it was last read.
		g = atRest(*c.last)
		g.Processes = holders(c, d.clients.on(c), q.watched)
		g.ClosedPIDs = d.clients.closed
		return g
	}

	onCard := d.clients.refresh(c, q)
	c.driver.readMemory(&g)
	g.Processes = mergeHolders(g.Processes, holders(c, onCard, q.watched))
	g.ClosedPIDs = slices.DeleteFunc(slices.Clone(d.clients.closed), func(pid int) bool {
		return slices.ContainsFunc(g.Processes, func(p sample.GPUProcess) bool { return p.PID == pid })
	})
	g.Resting = !awake
	if awake {
		c.driver.readSensors(&g, onCard, q.now)
		// Firmware also names the power limit while it lowers the clocks of an idle GPU.
		idle := g.BusyPercent != nil && *g.BusyPercent < leastBusyPercent
		if idle && g.Throttled == sample.ThrottledByPower {
			g.Throttled = ""
		}
	}
	c.rest.saw(q, &g)
	c.last = &g
	return g
}

// list finds the cards, and keeps what it knows of those that were there before.
func (d *drm) list() {
	var cards []*card
	for _, f := range d.root.glob("sys/class/drm/card*") {
		isConnector := strings.Contains(f.base(), "-")
		if isConnector {
			continue
		}
		c := d.identify(f)
		if c != nil {
			c.hasDisplay = drivesDisplay(c.device)
			cards = append(cards, c)
		}
	}
	// NVIDIA's come first in its own order, as they do where its library lists them.
	slices.SortStableFunc(cards, func(a, b *card) int {
		return cmp.Compare(a.sortKey(), b.sortKey())
	})
	d.cards = cards
	d.wsl = len(cards) == 0 && d.root.has("dev/dxg")
}

func (c *card) sortKey() string {
	if c.fixed.UsesCUDA() {
		return "0" + c.fixed.PCI
	}
	return "1"
}

// identify gives nil for a card that only drives a display.
func (d *drm) identify(f folder) *card {
	c := &card{folder: f, device: f.sub("device")}
	uevent := c.device.text("uevent")
	driver := text.Clean(valueOf(uevent, "DRIVER="))
	id := parsePCIID(valueOf(uevent, "PCI_ID="), c.device.text("revision"))
	g := &c.fixed
	g.Driver, g.Maker, g.PCI = driver, makers[id.vendor], text.Clean(valueOf(uevent, "PCI_SLOT_NAME="))
	// The name has the model in it, so that a new card in an old slot is not given the old one's bandwidth.
	g.Device = driver
	if g.PCI != "" {
		g.Device = fmt.Sprintf("%s-%04x%02x-%s", cmp.Or(g.Maker, driver), id.device, id.revision, g.PCI)
	}
	for _, known := range d.cards {
		if known.folder == f && known.fixed.Device == g.Device {
			return known
		}
	}

	for _, node := range c.device.glob("drm/renderD*") {
		g.RenderNode, _ = strconv.Atoi(strings.TrimPrefix(node.base(), "renderD"))
	}
	c.hwmon = c.device.sub("hwmon")
	for _, hwmon := range c.hwmon.glob("hwmon*") {
		c.hwmon = hwmon
	}
	switch driver {
	case "amdgpu":
		c.driver = newAMD(d.root, c)
	case "xe":
		c.driver = newIntel(d, c, &xe)
	case "i915":
		c.driver = newIntel(d, c, &i915)
	default:
		if g.RenderNode == 0 || slices.Contains(virtualDrivers, driver) {
			return nil
		}
		g.Unlisted, g.Unified = true, g.PCI == ""
		if driver == "nvidia" {
			g.Driver = ""
		}
	}
	g.Name, g.DatasheetGBs = describeModel(d.root, id, driver, c.device.text("product_name"))
	return c
}
