package ui

import "slices"

// topic is a heading of the help, over some keys of the key map.
type topic struct {
	heading string
	keys    []string
	// ahead tells of keys before they are needed.
	ahead bool
}

// topics are the help's two columns.
var topics = [2][]topic{
	{{"Watch", []string{"↑↓", "i", "s", "/", "+/-", "←→", "space", "[ ]"}, false}, {"Leave", []string{"esc", "q"}, false}},
	{{"Events", []string{"e", "g", "enter", "x"}, true}, {"Measure", []string{"b", "B", "r", "m"}, false}},
}

type mark struct {
	sign    span
	meaning string
}

var marks = [2][]mark{{
	{span{plain, unknown}, "not known: i says why"},
	{span{plain, "~"}, "an estimate"},
	{span{bad, "×"}, "a death"},
	{span{plain, "anon"}, "memory that can cause a kill"},
}, {
	{span{decodeHue, "───"}, "the highest in each column"},
	{span{decodeHue.shade(), "···"}, "shade, up to the lowest"},
	{span{ceilingHue, "╌╌╌"}, "ceiling: all bandwidth in use"},
	{span{promptHue, "━━━"}, "llmtop's own load"},
}}

// helpColumn holds a key and its longest words.
const helpColumn, helpKey = 38, 7

func helping(m *model) bool { return m.view == pageView && m.page.title == "help" }

// helpFloats is true where the help leaves the main view to be seen around it.
func (m *model) helpFloats() bool {
	return helping(m) && m.page.from == mainView && m.width >= 100 && m.height >= 30
}

func (m *model) drawFloatingHelp(screen area) {
	const w = 2*helpColumn + 4
	lines := append(m.helpPage(w), nil, keyHint("esc", "close"))
	popUp(screen, w+6, len(lines), accent, "help").writeLines(lines)
}

func (m *model) toggleHelp(int) {
	if helping(m) {
		m.back(0)
		return
	}
	m.open(page{title: "help", lines: m.helpPage})
}

func (m *model) helpPage(w int) []line {
	var keys, signs [2][]line
	for column := range topics {
		for _, t := range topics[column] {
			keys[column] = append(keys[column], m.topicLines(t)...)
		}
		for _, mark := range marks[column] {
			signs[column] = append(signs[column], say(mark.sign.ink, padRight(mark.sign.text, helpKey)).add(dim, mark.meaning))
		}
	}
	return slices.Concat(sideBySide(w, keys), []line{say(strong, "Marks")}, sideBySide(w, signs))
}

// topicLines are none where no key of the topic is offered.
func (m *model) topicLines(t topic) (lines []line) {
	for _, key := range t.keys {
		for _, c := range m.commands {
			if help := c.Help(); help.Key == key && help.Desc != "" && (t.ahead || c.applies(m)) {
				lines = append(lines, say(accent, padRight(key, helpKey)).add(plain, help.Desc))
			}
		}
	}
	if lines == nil {
		return nil
	}
	return slices.Concat([]line{say(strong, t.heading)}, lines, []line{nil})
}

// sideBySide puts one column under the other where there is no room for both.
func sideBySide(w int, columns [2][]line) []line {
	if w < 2*helpColumn {
		return slices.Concat(columns[:]...)
	}
	lines := make([]line, max(len(columns[0]), len(columns[1])))
	copy(lines, columns[0])
	for y, right := range columns[1] {
		lines[y] = append(lines[y].add(plain, padRight("", min(w/2, helpColumn+8)-lines[y].width())), right...)
	}
	return lines
}
