package gpu

import (
	"bufio"
	"cmp"
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// pciID names a model of card.
type pciID struct {
	vendor, device uint16
	revision       uint8
}

const (
	vendorAMD    = 0x1002
	vendorNVIDIA = 0x10de
	vendorIntel  = 0x8086
)

var (
	makers = map[uint16]string{vendorAMD: sample.AMD, vendorNVIDIA: sample.NVIDIA, vendorIntel: sample.Intel}
	brands = map[uint16]string{vendorAMD: "AMD", vendorNVIDIA: "NVIDIA", vendorIntel: "Intel"}
)

// parsePCIID takes "1002:744C" and "0xc8". What it cannot read is zero.
func parsePCIID(vendorAndDevice, revision string) pciID {
	vendor, device, _ := strings.Cut(vendorAndDevice, ":")
	v, _ := strconv.ParseUint(vendor, 16, 16)
	d, _ := strconv.ParseUint(device, 16, 16)
	r, _ := strconv.ParseUint(revision, 0, 8)
	return pciID{uint16(v), uint16(d), uint8(r)}
}

// describeModel gives a card's name, and its data sheet's bandwidth if that is known.
// Only server cards have a product name of their own.
func describeModel(root folder, id pciID, driver, productName string) (string, *float64) {
	sheet := findDatasheet(id)
	name := text.Clean(productName)
	if name == "" && id.vendor == vendorAMD {
		name = nameInLibdrm(root, id)
	}
	name = cmp.Or(name, sheet.name)
	if name == "" && id.vendor != 0 {
		name = cmp.Or(nameInPCIIDs(root, id), fmt.Sprintf("GPU %04X:%04X", id.vendor, id.device))
	}
	name = cmp.Or(name, driver+" GPU")
	brand := brands[id.vendor]
	if !strings.HasPrefix(name, brand) {
		name = brand + " " + name
	}
	return text.Clean(name), maybe.NonZero(sheet.gbs)
}

// nameInLibdrm tells apart cards that differ only in their revision.
func nameInLibdrm(root folder, id pciID) string {
	device, revision := fmt.Sprintf("%04X", id.device), fmt.Sprintf("%02X", id.revision)
	for line := range lines(root, "usr/share/libdrm/amdgpu.ids", "opt/amdgpu/share/libdrm/amdgpu.ids") {
		fields := strings.SplitN(line, ",", 3)
		if len(fields) == 3 && fields[0] == device && strings.TrimSpace(fields[1]) == revision {
			return strings.TrimSpace(fields[2])
		}
	}
	return ""
}

// nameInPCIIDs takes the product from an entry such as "DG2 [Arc A380]", or else the chip.
func nameInPCIIDs(root folder, id pciID) string {
	vendor, device := fmt.Sprintf("%04x ", id.vendor), fmt.Sprintf("\t%04x ", id.device)
	underVendor := false
	for line := range lines(root, "usr/share/hwdata/pci.ids", "usr/share/misc/pci.ids", "usr/share/pci.ids") {
		isVendor := line != "" && line[0] != '\t' && line[0] != '#'
		if isVendor {
			underVendor = strings.HasPrefix(line, vendor)
		}
		entry, isDevice := strings.CutPrefix(line, device)
		if underVendor && isDevice {
			chip, product, _ := strings.Cut(entry, "[")
			return strings.TrimSpace(cmp.Or(strings.TrimSuffix(product, "]"), chip))
		}
	}
	return ""
}

// lines goes through those of the files that exist. pci.ids is too large to hold in memory.
func lines(root folder, names ...string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range names {
			if !eachLine(root.path(name), yield) {
				return
			}
		}
	}
}

func eachLine(path string, yield func(string) bool) (wantsMore bool) {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	for scanner := bufio.NewScanner(file); scanner.Scan(); {
		if !yield(scanner.Text()) {
			return false
		}
	}
	return true
}
