package monitor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"llmtop/internal/sample"
)

func changes(was sample.BaselinePoint, now Server) []string {
	var changed []string
	if was.GPUShare != nil && now.GPUShare != nil && math.Abs(*was.GPUShare-*now.GPUShare) >= 0.01 {
		changed = append(changed, fmt.Sprintf("placement %.0f%% → %.0f%% on GPU", 100**was.GPUShare, 100**now.GPUShare))
	}
	if was.Context != nil && now.ContextTokens != nil && *was.Context != *now.ContextTokens {
		changed = append(changed, fmt.Sprintf("context %d → %d", *was.Context, *now.ContextTokens))
	}
	if len(was.Flags) > 0 && len(now.Flags) > 0 {
		if gone, added := FlagChanges(was.Flags, now.Flags); len(gone)+len(added) > 0 {
			changed = append(changed, fmt.Sprintf("flags %s → %s", cmp.Or(strings.Join(gone, " "), "none"), cmp.Or(strings.Join(added, " "), "none")))
		}
	}
	if was.Version != "" && now.Version != nil && was.Version != *now.Version {
		changed = append(changed, fmt.Sprintf("version %s → %s", was.Version, *now.Version))
	}
	return changed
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
		if isFlag := strings.HasPrefix(arg, "-") && strings.Trim(arg, "-.0123456789") != ""; isFlag || len(flags) == 0 {
			flags = append(flags, arg)
		} else {
			flags[len(flags)-1] += " " + arg
		}
	}
	return flags
}
