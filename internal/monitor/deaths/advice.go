package deaths

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"llmtop/internal/engines/wording"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// Setup is what advice is drawn from.
type Setup struct {
	Cause   Cause
	Subject sample.Subject
	// Limit is the one that was reached, or that the server ran under.
	Limit *sample.Limit
	// Context is the model's, and AnonymousBytes what the victim held; nil and zero if not known.
	Context        *int64
	AnonymousBytes int64
	UnitStopped    bool
	// Forecast is nil where the model's memory cannot be worked out.
	Forecast *Forecast
}

// steps collects the advice that applies.
type steps []string

func (s *steps) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

func (s *steps) addIf(applies bool, format string, args ...any) {
	if applies {
		s.add(format, args...)
	}
}

// Advise says what to change, one step an item, in the words of the server's engine and of what runs it.
func Advise(s Setup) []string {
	words := wording.For(s.Subject.Engine, s.Subject.Settings)
	var advice steps
	if s.Forecast != nil {
		advice = steps{s.need()}
	}
	switch {
	case s.Forecast != nil && len(s.Forecast.Remedies) > 0 && !s.crowded():
		s.remedies(&advice)
		s.keepUnitUp(&advice)
	case s.Cause == GPUFault:
		advice.add("Look for the GPU driver's lines in `journalctl -k`. If they come back, check the card's power and heat, and try another driver.")
	case s.Cause == BadInstruction:
		advice.add("Its build uses instructions that this CPU lacks: build it on this machine, or take one for older CPUs.")
	case s.Cause == GPUMemory:
		s.lessCache(&advice, words)
		s.lessOnGPU(&advice, words)
		s.whereToSet(&advice)
	case s.Cause.IsOOM():
		s.lessRAM(&advice, words)
		s.lessCache(&advice, words)
		s.whereToSet(&advice)
		s.moreRAM(&advice)
		s.keepUnitUp(&advice)
	}
	return advice
}

func (s Setup) keepUnitUp(advice *steps) {
	advice.addIf(s.UnitStopped, "To keep the server up when only a runner is killed, put OOMPolicy=continue under [Service] with `%s edit %s`.",
		s.systemctl(), s.Subject.Unit)
}

// crowded reports whether others took much of the limit. The kernel kills the largest process, which need not be the one that grew.
func (s Setup) crowded() bool {
	return s.Cause == Limit && s.AnonymousBytes > 0 && s.AnonymousBytes < s.Limit.Bytes*2/3
}

func (s Setup) settings() sample.Settings { return maybe.Value(s.Subject.Settings) }

func (s Setup) lessRAM(advice *steps, words wording.Words) {
	settings := s.settings()
	crowded := s.crowded()
	if crowded {
		advice.add("It held only %s of the %s: see what else takes memory there, in other processes or in /dev/shm.",
			format.Size(s.AnonymousBytes), format.Size(s.Limit.Bytes))
	}
	// Ollama's own runner has no flags, and no prompt cache.
	if !crowded && !s.Subject.Loading && words.CacheRAM != "" && len(settings.Flags) > 0 {
		switch mib := settings.CacheRAMMiB; {
		case mib == nil:
			advice.add("The prompt cache can grow to 8 GiB: cap it with %s (in MiB; 0 turns it off).", words.CacheRAM)
		case *mib < 0:
			advice.add("The prompt cache has no bound: set one with %s.", words.CacheRAM)
		case *mib > 0:
			advice.add("Lower %s from %d MiB.", words.CacheRAM, *mib)
		}
		advice.addIf(keepsCheckpoints(s.Subject.Shape), "This model keeps up to 32 checkpoints of each slot's context in RAM: lower %s.", words.Checkpoints)
	}
	advice.addIf(settings.NoMmap && words.MapWeights != "", "%s: mapped weights can be dropped and read again, copied ones cannot.", words.MapWeights)
	advice.addIf(settings.Mlock && words.UnlockWeights != "", "%s, which holds all the weights in RAM.", words.UnlockWeights)
}

// keepsCheckpoints is true of models whose cache cannot be rolled back: those with a sliding window or a recurrent state.
func keepsCheckpoints(shape *sample.Shape) bool {
	if shape == nil {
		return false
	}
	return shape.Window > 0 || slices.ContainsFunc(shape.Kinds, func(k sample.LayerKind) bool { return k.State > 0 })
}

func (s Setup) lessCache(advice *steps, words wording.Words) {
	settings := s.settings()
	context, parallel := maybe.Value(s.Context), maybe.Value(settings.Parallel)
	advice.addIf(context > 2048 && words.Context != "", "Lower the context from %d tokens (%s).", context, words.Context)
	advice.addIf(context <= 0 && words.Context != "", "Set a smaller context (%s).", words.Context)
	advice.addIf(parallel > 1 && words.Parallel != "", "Run fewer than %d requests at once (%s).", parallel, words.Parallel)
	quantised := strings.ContainsAny(settings.CacheTypeK, "q8")
	advice.addIf(s.Subject.Settings != nil && words.HalveKV != "" && !quantised, "Halve the KV cache with %s.", words.HalveKV)
}

func (s Setup) lessOnGPU(advice *steps, words wording.Words) {
	layers := maybe.Value(s.settings().GPULayers)
	advice.addIf(layers > 0 && words.GPULayers != "", "Put fewer than %d layers on the GPU (%s).", layers, words.GPULayers)
	advice.add("A smaller quant needs less, and so does a GPU that nothing else uses.")
}

// whereToSet follows advice that names variables, which a unit does not take from a shell.
func (s Setup) whereToSet(advice *steps) {
	variables := wording.For(s.Subject.Engine, nil).Variables
	advice.addIf(variables && len(*advice) > 0 && s.Subject.Unit != "" && s.Subject.Container == "",
		"Set a variable as Environment=NAME=VALUE under [Service] with `%s edit %s`, and restart the unit.", s.systemctl(), s.Subject.Unit)
}

func (s Setup) moreRAM(advice *steps) {
	switch {
	case s.Cause == Limit:
		advice.add("%s How much it takes is not known here: for a GGUF model, `llmtop fit` tells.", s.doubleLimit())
	case s.Cause == Oomd && s.Subject.High != nil:
		advice.add("%s", s.RaiseHigh())
	case s.Cause == Oomd:
		advice.add("Use a smaller quant, or spare its unit with ManagedOOMPreference=omit.")
	case s.Cause == Memory && s.Limit != nil:
		advice.add("Use a smaller quant. Whether its %s limit or the machine ran out is not known.", format.Size(s.Limit.Bytes))
	default:
		advice.add("Use a smaller quant, or free some RAM.")
	}
}

// systemctl is the command that reaches the server's unit.
func (s Setup) systemctl() string {
	if s.Subject.UserUnit {
		return "systemctl --user"
	}
	return "sudo systemctl"
}

// doubleLimit is for when the size that would be enough is not known.
func (s Setup) doubleLimit() string {
	if s.Limit.Bytes == 0 {
		return "Raise the " + s.Limit.Of + "'s memory limit" + s.limitSetting() + "."
	}
	return s.raiseLimit(2*s.Limit.Bytes) + " That is twice the limit."
}

// limitSetting names what sets the limit, where no size can be given for it.
func (s Setup) limitSetting() string {
	switch {
	case s.Limit.Of == "container" && s.Subject.Unit == "":
		return fmt.Sprintf(", with the option --memory of `%s update` or `%[1]s run`", cmp.Or(s.Subject.Runtime, "docker"))
	case s.Limit.Of == "unit":
		return ", which is MemoryMax in " + s.unitOf(s.Limit)
	}
	return ""
}

// raiseLimit says how to raise the limit to a size.
func (s Setup) raiseLimit(bytes int64) string {
	size := fmt.Sprint(bytes>>20, "M")
	subject := s.Subject
	tool := cmp.Or(subject.Runtime, "docker")
	unit := s.unitOf(s.Limit)
	inContainer := s.Limit.Of != "unit" && subject.Container != ""
	switch {
	case inContainer && subject.Unit != "":
		return fmt.Sprintf("Raise the container's limit in %s.container, as in PodmanArgs=--memory=%s, then run `%s daemon-reload` and restart the unit.",
			strings.TrimSuffix(subject.Unit, ".service"), size, s.systemctl())
	case inContainer && subject.Removed:
		return fmt.Sprintf("Give the container a higher limit, as in `%s run --memory %s`.", tool, size)
	case inContainer:
		return fmt.Sprintf("Raise the container's limit, as in `%s update --memory %s --memory-swap %[2]s %s`.", tool, size, subject.Container)
	case unit != "":
		return fmt.Sprintf("Raise the unit's limit, as in `%s set-property %s MemoryMax=%s`.", s.systemctl(), unit, size)
	}
	return "Raise the memory limit that it runs under."
}

// RaiseHigh says how to lift the limit past which the server is slowed down.
func (s Setup) RaiseHigh() string {
	high := s.Subject.High
	text := fmt.Sprintf("Past %s the kernel slows it down (memory.high)", format.Size(high.Bytes))
	unit := s.unitOf(high)
	if unit != "" {
		return text + fmt.Sprintf(": raise that, as in `%s set-property %s MemoryHigh=%dM`.", s.systemctl(), unit, 2*high.Bytes>>20)
	}
	return text + ": raise that."
}

// unitOf is the unit that sets a limit, which can be a slice above the server's.
func (s Setup) unitOf(limit *sample.Limit) string {
	if limit.Of == "unit" && limit.Cgroup != "" {
		return path.Base(limit.Cgroup)
	}
	return s.Subject.Unit
}
