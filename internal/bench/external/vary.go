package external

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"llmtop/internal/bench"
	"llmtop/internal/child"
	"llmtop/internal/text"
)

// MaxCombinations is the most that one run tries.
const MaxCombinations = 256

// Axis is one --vary: a name, and the values to try for it.
type Axis struct {
	Name   string
	Values []string
}

// placeholder leaves alone a shell's ${NAME}, and JSON.
var placeholder = text.Pattern(`\$?\{[A-Za-z_][\w-]*\}`)

// ParseAxes reads flags such as "t=1,2".
func ParseAxes(flags []string) (axes []Axis, err error) {
	count := 1
	for _, flag := range flags {
		name, list, _ := strings.Cut(flag, "=")
		axis := Axis{Name: strings.TrimSpace(name)}
		for v := range strings.SplitSeq(list, ",") {
			v = strings.TrimSpace(v)
			if !slices.Contains(axis.Values, v) {
				axis.Values = append(axis.Values, v)
			}
		}
		count *= len(axis.Values)
		hole := "{" + axis.Name + "}"
		wellNamed := placeholder().FindString(hole) == hole
		switch {
		case slices.Equal(axis.Values, []string{""}) || !wellNamed:
			return nil, bench.Usage("--vary %q needs a name and values, as in --vary t=1,2", text.Scrub(flag))
		case axis.Name == "port":
			return nil, bench.Usage("{port} is chosen by llmtop, and cannot be varied")
		case slices.ContainsFunc(axes, func(a Axis) bool { return a.Name == axis.Name }):
			return nil, bench.Usage("--vary %s is given twice: list all its values in one", axis.Name)
		case count > MaxCombinations:
			return nil, bench.Usage("--vary gives over %d combinations, the limit: give fewer values", MaxCombinations)
		}
		axes = append(axes, axis)
	}
	return axes, nil
}

// variant is a command with one value of each axis filled in.
type variant struct {
	name string
	args commandLine
}

func namesOf(all []variant) []string {
	names := make([]string, len(all))
	for i, v := range all {
		names[i] = v.name
	}
	return names
}

// variants splits a command before it fills it in, so that a value is never more than part of one word.
func variants(flag, command string, axes []Axis, builtIn ...string) ([]variant, error) {
	words, err := child.Split(command)
	if err != nil {
		return nil, bench.Usage("%s: %v", flag, err)
	}
	holes := slices.DeleteFunc(placeholder().FindAllString(command, -1), func(hole string) bool { return hole[0] == '$' })
	for _, axis := range axes {
		builtIn = append(builtIn, "{"+axis.Name+"}")
		if !slices.Contains(holes, "{"+axis.Name+"}") {
			return nil, bench.Usage("--vary %s changes nothing: put {%[1]s} in %s", axis.Name, flag)
		}
	}
	// With nothing varied, a command's braces are its own.
	i := slices.IndexFunc(holes, func(hole string) bool { return !slices.Contains(builtIn, hole) })
	if i >= 0 && len(builtIn) > 0 {
		return nil, bench.Usage("%s has %s, which gets no value: add --vary %s=A,B", flag, holes[i], strings.Trim(holes[i], "{}"))
	}
	settings := [][]string{nil}
	for _, axis := range axes {
		var grown [][]string
		for _, setting := range settings {
			for _, v := range axis.Values {
				grown = append(grown, append(slices.Clone(setting), v))
			}
		}
		settings = grown
	}
	var all []variant
	for n, setting := range settings {
		v := variant{args: fill(words, axes, setting)}
		if len(v.args) == 0 {
			return nil, bench.Usage("%s is empty for one of the values of --vary", flag)
		}
		for i, axis := range axes {
			value := setting[i]
			if takesSecret(words, axes, setting, i) {
				value = "***"
			}
			v.name += " " + axis.Name + "=" + value
		}
		v.name = text.Scrub(v.name)
		if slices.ContainsFunc(all, func(have variant) bool { return have.name == v.name }) {
			v.name = fmt.Sprintf("#%d %s", n+1, v.name)
		}
		all = append(all, v)
	}
	return all, nil
}

// takesSecret reports whether an axis fills in a key or the like, whose value must stay out of the setting's name.
// Masking hides the text after any unknown flag, but a number only after a secret's flag, so this tries a number.
func takesSecret(words []string, axes []Axis, setting []string, axis int) bool {
	const number = "20480"
	tried := slices.Clone(setting)
	tried[axis] = number
	return fill(words, axes, tried).scrub(number) != number
}

var assignment = text.Pattern(`^[A-Za-z_]\w*=`)

// fill drops a word that an empty value leaves empty, and handles ~/ and a leading NAME=value as a shell would.
func fill(words []string, axes []Axis, setting []string) (args commandLine) {
	for _, word := range words {
		filled := placeholder().ReplaceAllStringFunc(word, func(hole string) string {
			i := slices.IndexFunc(axes, func(a Axis) bool { return "{"+a.Name+"}" == hole })
			if i >= 0 {
				return setting[i]
			}
			return hole
		})
		filled = expandHome(filled)
		if filled != "" || word == "" {
			args = append(args, filled)
		}
	}
	if len(args) > 0 && assignment().MatchString(args[0]) {
		args = append(commandLine{"env"}, args...)
	}
	return args
}

func expandHome(word string) string {
	home, err := os.UserHomeDir()
	if err != nil || !strings.HasPrefix(word, "~/") {
		return word
	}
	return home + word[1:]
}
