package gpu

import (
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// appleGBs is Apple's published bandwidth of each chip.
var appleGBs = map[string]float64{
	"M1": 68.25, "M1 Pro": 200, "M1 Max": 400, "M1 Ultra": 800,
	"M2": 100, "M2 Pro": 200, "M2 Max": 400, "M2 Ultra": 800,
	"M3": 100, "M3 Pro": 150, "M3 Max": 400, "M3 Ultra": 819,
	"M4": 120, "M4 Pro": 273, "M4 Max": 546,
	"M5": 153, "M5 Pro": 307, "M5 Max": 614, "M5 Ultra": 1200,
}

// cutDownGBs is that of the variants with a narrower bus. They have 14 CPU cores
// or, in the M5 Max, 36 GiB of memory, which the full chips never have.
var cutDownGBs = map[string]float64{"M3 Max": 300, "M4 Max": 410, "M5 Max": 460}

func appleGPU(brand string, cores int, memoryBytes uint64) []sample.GPU {
	chip, ok := strings.CutPrefix(brand, "Apple ")
	if !ok {
		return nil
	}
	g := sample.GPU{Maker: sample.Apple, Name: text.Clean(brand), Device: "apple", Unified: true}
	gbs := appleGBs[chip]
	cutDown := cores == 14 || memoryBytes <= 36<<30
	if cutDown && cutDownGBs[chip] > 0 {
		gbs = cutDownGBs[chip]
	}
	if gbs > 0 {
		g.DatasheetGBs = &gbs
	}
	return []sample.GPU{g}
}
