package main

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"os"
	"unicode/utf8"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/vt"
	"golang.org/x/image/font"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

// A cell's size, the margin and the font's size, in pixels.
const cellW, cellH, margin, fontSize = 10, 20, 16, 16.5

// painter draws a terminal's cells as pixels. Like a good terminal, it draws
// lines, blocks and braille itself, so that they join in any font.
type painter struct {
	regular, bold font.Face
	fore, back    color.Color
}

func loadFont(path string) (font.Face, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	parsed, err := opentype.Parse(data)
	if err != nil {
		return nil, err
	}
	return opentype.NewFace(parsed, &opentype.FaceOptions{Size: fontSize, DPI: 72})
}

func (p *painter) paint(screen *vt.Emulator) *image.RGBA {
	picture := image.NewRGBA(image.Rect(0, 0, screen.Width()*cellW+2*margin, screen.Height()*cellH+2*margin))
	draw.Draw(picture, picture.Bounds(), image.NewUniform(p.back), image.Point{}, draw.Src)
	for y := range screen.Height() {
		for x := range screen.Width() {
			p.cell(picture, image.Rect(0, 0, cellW, cellH).Add(image.Pt(margin+x*cellW, margin+y*cellH)), screen.CellAt(x, y))
		}
	}
	return picture
}

func (p *painter) cell(picture *image.RGBA, place image.Rectangle, cell *uv.Cell) {
	ink, paper := cell.Style.Fg, cell.Style.Bg
	if ink == nil {
		ink = p.fore
	}
	if paper == nil {
		paper = p.back
	}
	if cell.Style.Attrs&uv.AttrReverse != 0 {
		ink, paper = paper, ink
	}
	if cell.Style.Attrs&uv.AttrFaint != 0 {
		r, g, b, _ := ink.RGBA()
		ink = color.NRGBA64{uint16(r), uint16(g), uint16(b), 0x8000}
	}
	draw.Draw(picture, place, image.NewUniform(paper), image.Point{}, draw.Src)
	char, _ := utf8.DecodeRuneInString(cell.Content)
	if covers := shapeOf(char); covers != nil {
		draw.DrawMask(picture, place, image.NewUniform(ink), image.Point{}, maskOf(char, covers), image.Point{}, draw.Over)
		return
	}
	face := p.regular
	if cell.Style.Attrs&uv.AttrBold != 0 {
		face = p.bold
	}
	pen := font.Drawer{Dst: picture, Src: image.NewUniform(ink), Face: face, Dot: fixed.P(place.Min.X, place.Min.Y+cellH*3/4+1)}
	pen.DrawString(cell.Content)
}

// A shape says whether it covers a point of a cell.
type shape func(x, y float64) bool

var masks = map[rune]*image.Alpha{}

func maskOf(char rune, covers shape) *image.Alpha {
	if masks[char] != nil {
		return masks[char]
	}
	const samples = 4
	mask := image.NewAlpha(image.Rect(0, 0, cellW, cellH))
	for y := range cellH * samples {
		for x := range cellW * samples {
			if covers((float64(x)+0.5)/samples, (float64(y)+0.5)/samples) {
				i := mask.PixOffset(x/samples, y/samples)
				mask.Pix[i] = uint8(min(255, int(mask.Pix[i])+256/samples/samples))
			}
		}
	}
	masks[char] = mask
	return mask
}

// The middle of a cell, through which lines run.
const midX, midY = cellW/2 - 0.5, cellH/2 + 0.5

func across(y float64) bool  { return math.Abs(y-midY) < 0.6 }
func upright(x float64) bool { return math.Abs(x-midX) < 0.6 }

// corner is a quarter circle between two arms, which lead toward dx and dy.
func corner(dx, dy float64) shape {
	const radius = 4
	return func(x, y float64) bool {
		fromX, fromY := (x-midX)*dx-radius, (y-midY)*dy-radius
		if fromX > 0 || fromY > 0 {
			return (fromX > 0 && across(y)) || (fromY > 0 && upright(x))
		}
		return math.Abs(math.Hypot(fromX, fromY)-radius) < 0.6
	}
}

var shapes = map[rune]shape{
	'─': func(_, y float64) bool { return across(y) },
	'━': func(_, y float64) bool { return math.Abs(y-midY) < 1.5 },
	'│': func(x, _ float64) bool { return upright(x) },
	'├': func(x, y float64) bool { return upright(x) || (across(y) && x > midX) },
	'┤': func(x, y float64) bool { return upright(x) || (across(y) && x < midX) },
	'╌': func(x, y float64) bool { return across(y) && math.Mod(x, 5) < 3 },
	'┊': func(x, y float64) bool { return upright(x) && math.Mod(y, 5) < 3 },
	'░': func(x, y float64) bool { return (int(x)+2*int(y))%4 == 0 },
	'╭': corner(1, 1), '╮': corner(-1, 1), '╰': corner(1, -1), '╯': corner(-1, -1),
}

func shapeOf(char rune) shape {
	switch {
	case char >= '▁' && char <= '█':
		return func(_, y float64) bool { return y > cellH*float64('█'-char)/8 }
	case char >= '\u2800' && char <= '\u28ff':
		bits := [4][2]rune{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}
		return func(x, y float64) bool {
			const pitch = 5
			set := char&bits[int(y)/pitch][int(x)/pitch] != 0
			return set && math.Hypot(math.Mod(x, pitch)-2.5, math.Mod(y, pitch)-2.5) < 1.6
		}
	}
	return shapes[char]
}
