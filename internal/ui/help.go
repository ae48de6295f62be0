package ui

func (m *model) toggleHelp(int) {
	if m.view == pageView && m.page.title == "help" {
		m.back(0)
		return
	}
	m.open(page{title: "help", lines: m.helpPage})
}

func (m *model) helpPage(w int) (lines []line) {
	for _, c := range m.commands {
		// The keys for deaths and events are told of before they are needed.
		ahead := c.Help().Key == "enter" || c.Help().Key == "x" || c.Help().Key == "g"
		if help := c.Help(); help.Desc != "" && (ahead || c.applies(m)) {
			lines = append(lines, wrap(w, say(accent, padRight(help.Key, 8)), plain, help.Desc)...)
		}
	}
	lines = append(lines, nil)
	for _, mark := range []struct {
		sign    span
		meaning string
	}{
		{span{plain, unknown}, "not known; i says why, and how to do better"},
		{span{plain, "~"}, "an estimate"},
		{span{decodeHue, "───"}, "tokens a second, all streams together: the highest in each column, shaded up to the lowest"},
		{span{ceilingHue, "╌╌╌"}, "the ceiling: the speed at which memory bandwidth runs out"},
		{span{promptHue, "━━━"}, "llmtop's own load"},
		{span{bad, "×"}, "a death"},
		{span{plain, "anon"}, "memory that gets a process killed at a limit; mapped weights do not"},
	} {
		lines = append(lines, wrap(w, say(mark.sign.ink, padRight(mark.sign.text, 8)), dim, mark.meaning)...)
	}
	return lines
}
