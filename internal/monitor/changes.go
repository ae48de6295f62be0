package monitor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// changes lists what differs from the time when a model was faster.
func changes(was sample.BaselinePoint, now Server) []string {
	var changed []string
	if was.GPUShare != nil && now.GPUShare != nil && math.Abs(*was.GPUShare-*now.GPUShare) >= 0.01 {
		changed = append(changed, fmt.Sprintf("placement %s → %s on GPU", format.Fraction(*was.GPUShare), format.Fraction(*now.GPUShare)))
	}
	if was.Context != nil && now.ContextTokens != nil && *was.Context != *now.ContextTokens {
		changed = append(changed, fmt.Sprintf("context %d → %d", *was.Context, *now.ContextTokens))
	}
	changed = append(changed, changedFlags(was.Flags, now.Flags)...)
	if was.Version != "" && now.Version != nil && was.Version != *now.Version {
		changed = append(changed, fmt.Sprintf("version %s → %s", was.Version, *now.Version))
	}
	return changed
}

// restartChanges lists what differs between two runs of a server.
func restartChanges(was, now sample.Status) (changed []string) {
	if was.Version != "" && now.Version != "" && was.Version != now.Version {
		changed = append(changed, fmt.Sprintf("version %s → %s", was.Version, now.Version))
	}
	if now.Several || len(was.Models) != 1 || len(now.Models) != 1 {
		return changed
	}
	return append(changed, modelChanges(was.Models[0], now.Models[0])...)
}

// modelChanges lists what differs between two loads.
func modelChanges(was, now sample.Model) (changed []string) {
	if was.Name != now.Name {
		changed = append(changed, fmt.Sprintf("model %s → %s", was.Name, now.Name))
	}
	if differ(was.Context, now.Context) {
		changed = append(changed, fmt.Sprintf("context %s → %s", format.Context(float64(*was.Context)), format.Context(float64(*now.Context))))
	}
	if differ(was.Slots, now.Slots) {
		changed = append(changed, fmt.Sprintf("slots %d → %d", *was.Slots, *now.Slots))
	}
	if was.Settings != nil && now.Settings != nil {
		changed = append(changed, changedFlags(was.Settings.Flags, now.Settings.Flags)...)
	}
	return changed
}

// changedFlags has one item, or none where the flags are the same or not known.
func changedFlags(was, now []string) []string {
	if len(was) == 0 || len(now) == 0 {
		return nil
	}
	gone, added := FlagChanges(was, now)
	if len(gone)+len(added) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("flags %s → %s", cmp.Or(strings.Join(gone, " "), "none"), cmp.Or(strings.Join(added, " "), "none"))}
}

// FlagChanges returns the flags, each with its values, that only the first and
// only the second command line has. The port is left out: a runner's is random.
func FlagChanges(before, after []string) (gone, added []string) {
	a, b := groupFlags(before), groupFlags(after)
	only := func(these, others []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(flag string) bool { return slices.Contains(others, flag) || strings.HasPrefix(flag, "--port") })
	}
	return only(a, b), only(b, a)
}

func groupFlags(args []string) []string {
	var flags []string
	for _, arg := range args {
		isFlag := strings.HasPrefix(arg, "-") && strings.Trim(arg, "-.0123456789") != "" // not a negative number
		if isFlag || len(flags) == 0 {
			flags = append(flags, arg)
		} else {
			flags[len(flags)-1] += " " + arg
		}
	}
	return flags
}
