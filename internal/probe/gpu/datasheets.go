package gpu

// datasheet is what a maker publishes of a card. The names serve where the machine's
// own lists are missing, as on a server, or are older than the card.
type datasheet struct {
	device   uint16
	revision int
	name     string
	// gbs is the bandwidth of its memory, not counting caches.
	gbs float64
}

const anyRevision = -1

// datasheets has the cards that people run models on, by vendor. Ordinary integrated
// GPUs have no figure, as their bandwidth depends on the RAM that is fitted.
//
// An MI250's two chips are two GPUs, each with half of the card's bandwidth. The A770
// has the figure of its 16 GB model; the 8 GB one has the same id, and 512 GB/s.
var datasheets = map[uint16][]datasheet{
	vendorAMD: {
		{0x150e, anyRevision, "Radeon 880M / 890M", 0},
		{0x15bf, anyRevision, "Radeon 740M / 760M / 780M", 0},
		{0x1586, 0xc1, "Radeon 8060S", 256},
		{0x1586, 0xc2, "Radeon 8050S", 256},
		{0x1586, 0xc3, "Radeon 8060S", 256},
		{0x1586, 0xc4, "Radeon 8050S", 256},
		{0x1586, 0xc6, "Radeon 8060S", 256},
		{0x1586, 0xd1, "Radeon 8060S", 256},
		{0x1586, 0xd2, "Radeon 8050S", 256},
		{0x1586, 0xd4, "Radeon 8050S", 256},
		{0x66a1, 0x02, "Instinct MI50/MI60", 1024},
		{0x66a1, 0x06, "Radeon Pro VII", 1024},
		{0x66af, 0xc1, "Radeon VII", 1024},
		{0x731f, 0xc0, "Radeon RX 5700 XT", 448},
		{0x731f, 0xc1, "Radeon RX 5700 XT", 448},
		{0x731f, 0xc4, "Radeon RX 5700", 448},
		{0x738c, anyRevision, "Instinct MI100", 1228.8},
		{0x73a1, anyRevision, "Radeon Pro V620", 512},
		{0x73a3, anyRevision, "Radeon Pro W6800", 512},
		{0x73a5, 0xc0, "Radeon RX 6950 XT", 576},
		{0x73af, 0xc0, "Radeon RX 6900 XT", 512},
		{0x73bf, 0xc0, "Radeon RX 6900 XT", 512},
		{0x73bf, 0xc1, "Radeon RX 6800 XT", 512},
		{0x73bf, 0xc3, "Radeon RX 6800", 512},
		{0x73df, 0xc0, "Radeon RX 6750 XT", 432},
		{0x73df, 0xc1, "Radeon RX 6700 XT", 384},
		{0x73df, 0xc5, "Radeon RX 6700 XT", 384},
		{0x73df, 0xff, "Radeon RX 6700", 320},
		{0x73ef, 0xc1, "Radeon RX 6650 XT", 280},
		{0x73ff, 0xc1, "Radeon RX 6600 XT", 256},
		{0x73ff, 0xc7, "Radeon RX 6600", 224},
		{0x7408, anyRevision, "Instinct MI250X", 1638.4},
		{0x740c, anyRevision, "Instinct MI250X/MI250", 1638.4},
		{0x740f, anyRevision, "Instinct MI210", 1638.4},
		{0x7448, anyRevision, "Radeon Pro W7900", 864},
		{0x7449, anyRevision, "Radeon Pro W7800 48GB", 864},
		{0x744a, anyRevision, "Radeon Pro W7900 Dual Slot", 864},
		{0x744c, 0xc8, "Radeon RX 7900 XTX", 960},
		{0x744c, 0xcc, "Radeon RX 7900 XT", 800},
		{0x744c, 0xce, "Radeon RX 7900 GRE", 576},
		{0x744c, 0xcf, "Radeon RX 7900M", 576},
		{0x745e, 0xcc, "Radeon Pro W7800", 576},
		{0x7470, anyRevision, "Radeon Pro W7700", 576},
		{0x747e, 0xc8, "Radeon RX 7800 XT", 624},
		{0x747e, 0xff, "Radeon RX 7700 XT", 432},
		{0x7480, 0x00, "Radeon Pro W7600", 288},
		{0x7480, 0xc0, "Radeon RX 7600 XT", 288},
		{0x7480, 0xcf, "Radeon RX 7600", 288},
		{0x74a1, anyRevision, "Instinct MI300X", 5300},
		{0x74a5, anyRevision, "Instinct MI325X", 6000},
		{0x7550, 0xc0, "Radeon RX 9070 XT", 640},
		{0x7550, 0xc2, "Radeon RX 9070 GRE", 432},
		{0x7550, 0xc3, "Radeon RX 9070", 640},
		{0x7551, 0xc0, "Radeon AI PRO R9700", 640},
		{0x7590, 0xc0, "Radeon RX 9060 XT", 320},
		{0x7590, 0xc7, "Radeon RX 9060", 288},
		{0x75a0, anyRevision, "Instinct MI350X", 8000},
		{0x75a3, anyRevision, "Instinct MI355X", 8000},
	},
	vendorIntel: {
		{0x56a0, anyRevision, "Arc A770", 560},
		{0x56a1, anyRevision, "Arc A750", 512},
		{0x56a2, anyRevision, "Arc A580", 512},
		{0x56a5, anyRevision, "Arc A380", 186},
		{0x56a6, anyRevision, "Arc A310", 124},
		{0x56b3, anyRevision, "Arc Pro A60", 384},
		{0xe20b, anyRevision, "Arc B580", 456},
		{0xe20c, anyRevision, "Arc B570", 380},
		{0xe211, anyRevision, "Arc Pro B60", 456},
		{0xe212, anyRevision, "Arc Pro B50", 224},
		{0xe223, anyRevision, "Arc Pro B70", 608},
	},
}

// findDatasheet gives an empty one for a card that is not listed.
func findDatasheet(id pciID) datasheet {
	for _, sheet := range datasheets[id.vendor] {
		sameRevision := sheet.revision == anyRevision || sheet.revision == int(id.revision)
		if sheet.device == id.device && sameRevision {
			return sheet
		}
	}
	return datasheet{}
}
