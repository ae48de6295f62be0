package engines

import (
	"slices"
	"strconv"
	"strings"
)

// Flags reads options from a command line and an environment.
type Flags struct{ Args, Env []string }

// Value is the last value given to any of the names. A name with no dash is an
// environment variable, which a flag beats.
func (f Flags) Value(names ...string) string {
	for i, arg := range slices.Backward(f.Args) {
		name, value, joined := strings.Cut(arg, "=")
		if !isFlag(name, names) {
			continue
		}
		if !joined && i+1 < len(f.Args) {
			return f.Args[i+1]
		}
		return value
	}
	for _, variable := range f.Env {
		name, value, _ := strings.Cut(variable, "=")
		if value != "" && slices.Contains(names, name) {
			return value
		}
	}
	return ""
}

// Int is Value for a whole number, and nil if there is none.
func (f Flags) Int(names ...string) *int64 {
	n, err := strconv.ParseInt(f.Value(names...), 10, 64)
	if err != nil {
		return nil
	}
	return &n
}

// Has reports whether a switch is on.
func (f Flags) Has(names ...string) bool {
	if slices.ContainsFunc(f.Args, func(arg string) bool { return isFlag(arg, names) }) {
		return true
	}
	return slices.Contains([]string{"1", "true", "on", "enabled"}, Flags{Env: f.Env}.Value(names...))
}

// Switch reads an option that has names to turn it on and names to turn it off. The last one given wins.
func (f Flags) Switch(on, off []string) (isOn, told bool) {
	for _, arg := range slices.Backward(f.Args) {
		if isFlag(arg, on) || isFlag(arg, off) {
			return isFlag(arg, on), true
		}
	}
	environment := Flags{Env: f.Env}
	if environment.Has(off...) {
		return false, true
	}
	return environment.Has(on...), environment.Value(on...) != ""
}

// Port is Value for a TCP port, and zero if there is none.
func (f Flags) Port(names ...string) int {
	port, _ := strconv.ParseUint(f.Value(names...), 10, 16)
	return int(port)
}

// Servers take --ctx_size for --ctx-size.
func isFlag(arg string, names []string) bool {
	return strings.HasPrefix(arg, "-") && slices.Contains(names, strings.ReplaceAll(arg, "_", "-"))
}
