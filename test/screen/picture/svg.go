package main

import (
	"fmt"
	"html"
	"image/color"
	"maps"
	"slices"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/vt"
)

// A cell's size and the margin, in pixels.
const cellW, cellH, margin = 9, 18, 14

// strokes draw the box characters from a cell's top left, so that lines join in any font.
var strokes = map[string]string{
	"─": "m0 9.5h9", "│": "m4.5 0v18", "┤": "m4.5 0v18m0-8.5h-4.5",
	"╭": "m9 9.5q-4.5 0-4.5 4.5v4", "╮": "m0 9.5q4.5 0 4.5 4.5v4",
	"╰": "m9 9.5q-4.5 0-4.5-4.5v-5", "╯": "m0 9.5q4.5 0 4.5-4.5v-5",
	"╌": "m1 9.5h2.5m2 0h2.5", "┊": "m4.5 1v3m0 3v3m0 3v3",
}

func hex(c, otherwise color.Color) string {
	if c == nil {
		c = otherwise
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}

// drawing gathers shapes and text by colour.
type drawing struct{ backs, lines, blocks, texts map[string]string }

func (d *drawing) cell(x, y int, glyph, ink string) (drawn bool) {
	block := slices.Index(strings.Split("▁▂▃▄▅▆▇█", ""), glyph)
	switch {
	case strokes[glyph] != "":
		d.lines[ink] += fmt.Sprintf("M%d %d%s", x, y, strokes[glyph])
	case glyph == "━":
		d.blocks[ink] += fmt.Sprintf("M%d %dh9v3h-9z", x, y+8)
	case glyph == "·":
		d.blocks[ink] += fmt.Sprintf("M%d %dh2v2h-2z", x+3, y+8)
	case block >= 0:
		d.blocks[ink] += fmt.Sprintf("M%d %dh9v-%dh-9z", x, y+cellH, (block+1)*cellH/8)
	default:
		return strings.TrimSpace(glyph) == ""
	}
	return true
}

func (d *drawing) row(screen *vt.Emulator, row int, fore, back color.Color) {
	places, words := map[string]string{}, map[string]string{}
	y := margin + row*cellH
	for column := range screen.Width() {
		c, x := screen.CellAt(column, row), margin+column*cellW
		ink, paper := hex(c.Style.Fg, fore), hex(c.Style.Bg, back)
		if c.Style.Attrs&uv.AttrReverse != 0 {
			ink, paper = paper, ink
		}
		if paper != hex(back, nil) {
			d.backs[paper] += fmt.Sprintf("M%d %dh9v18h-9z", x, y)
		}
		if d.cell(x, y, c.Content, ink) {
			continue
		}
		if c.Style.Attrs&uv.AttrBold != 0 {
			ink += `" font-weight="bold`
		}
		places[ink] += fmt.Sprint(" ", x)
		words[ink] += html.EscapeString(c.Content)
	}
	for ink := range words {
		d.texts[ink] += fmt.Sprintf("<text y=\"%d\" x=\"%s\">%s</text>\n", y+14, places[ink][1:], words[ink])
	}
}

func svg(screen *vt.Emulator, fore, back color.Color) []byte {
	d := drawing{map[string]string{}, map[string]string{}, map[string]string{}, map[string]string{}}
	for row := range screen.Height() {
		d.row(screen, row, fore, back)
	}
	w, h := screen.Width()*cellW+2*margin, screen.Height()*cellH+2*margin
	out := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-size="15" `+
		`font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace">`+"\n"+`<rect width="%[1]d" height="%[2]d" rx="8" fill="%s"/>`+"\n", w, h, hex(back, nil))
	for _, layer := range []struct {
		byColour map[string]string
		format   string
	}{
		{d.backs, `<path fill="%s" d="%s"/>`},
		{d.blocks, `<path fill="%s" d="%s"/>`},
		{d.lines, `<path stroke="%s" stroke-width="1.2" fill="none" d="%s"/>`},
		{d.texts, `<g fill="%s">%s</g>`},
	} {
		for _, colour := range slices.Sorted(maps.Keys(layer.byColour)) {
			out = fmt.Appendf(out, layer.format+"\n", colour, layer.byColour[colour])
		}
	}
	return append(out, "</svg>\n"...)
}
