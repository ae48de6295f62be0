package external

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/text"
)

// commandLine is a program and its arguments, secrets and all.
type commandLine []string

// scrub also takes out the command's own secrets, wherever they stand.
func (c commandLine) scrub(raw string) string {
	// The word after sh -c is a command line of its own.
	for _, words := range [][]string{c, strings.Fields(strings.Join(c, " "))} {
		for i, shown := range text.ScrubCommand(words) {
			before, hidden := strings.CutSuffix(shown, "***")
			secret, same := strings.CutPrefix(words[i], before)
			secret = strings.Trim(secret, `"';`)
			if hidden && same && len(secret) >= 4 {
				raw = strings.ReplaceAll(raw, secret, "***")
			}
		}
	}
	return text.Scrub(raw)
}

var bareWord = text.Pattern(`^[\w@%+=:,./-]+$`)

// String can be pasted into a shell, once its secrets are put back.
func (c commandLine) String() string {
	words := text.ScrubCommand(c)
	for i, word := range words {
		if word == "" {
			words[i] = "''"
			continue
		}
		// A shell expands ~ only at the start of a word.
		rest, home := strings.CutPrefix(word, "~/")
		parts := strings.Split(rest, "~/")
		for j, part := range parts {
			if part != "" && !bareWord().MatchString(part) {
				parts[j] = "'" + strings.ReplaceAll(part, "'", `'\''`) + "'"
			}
		}
		words[i] = strings.Join(parts, `"$HOME"/`)
		if home {
			words[i] = "~/" + words[i]
		}
	}
	return strings.Join(words, " ")
}

// program is the name of the one that runs, past env and its settings.
func (c commandLine) program() string {
	i := slices.IndexFunc(c, func(word string) bool { return word != "env" && !assignment().MatchString(word) })
	return text.Clean(filepath.Base(c[max(i, 0)]))
}

func (c commandLine) onPort(port int) commandLine {
	c = slices.Clone(c)
	for i := range c {
		c[i] = strings.ReplaceAll(c[i], "{port}", strconv.Itoa(port))
	}
	return c
}

// key is the one that the server is told to want, if any.
func (c commandLine) key() string {
	for i, arg := range c {
		key, joined := strings.CutPrefix(arg, "--api-key=")
		if joined {
			return key
		}
		if arg == "--api-key" && i+1 < len(c) {
			return c[i+1]
		}
	}
	return ""
}
