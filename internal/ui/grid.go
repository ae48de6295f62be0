package ui

// grid lines up cells under titles. It leaves out columns in which nothing is
// known, and then those from the right that do not fit.
type grid struct {
	titles []string
	// text is how many of the first columns are aligned left, and tail how many of the last.
	text, tail int
	rows       [][]span
}

func (g *grid) lines(w int) []line {
	lines := make([]line, 1+len(g.rows))
	for i, title := range g.titles {
		widest, known := width(title), false
		for _, row := range g.rows {
			widest, known = max(widest, width(row[i].text)), known || row[i].text != unknown && row[i].text != ""
		}
		if !known || widest > w {
			continue
		}
		w -= widest + columnGap
		pad := padLeft
		if i < g.text || i >= len(g.titles)-g.tail {
			pad = padRight
		}
		lines[0] = lines[0].add(faint, pad(title, widest)).add(plain, "  ")
		for y, row := range g.rows {
			lines[y+1] = lines[y+1].add(row[i].ink, pad(row[i].text, widest)).add(plain, "  ")
		}
	}
	for y, l := range lines {
		lines[y] = l[:max(0, len(l)-1)]
	}
	return lines
}
