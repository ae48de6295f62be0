package deaths

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/engines/wording"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// Forecast is the sum of a model's memory, as llmtop fit would give it for the place where the model died.
type Forecast struct {
	Fit      ceiling.Fit
	Settings sample.Settings
	// AssumesRAM is set where the model counts as wholly in RAM, although it may have been loading onto a GPU.
	AssumesRAM bool
	// Remedies are each enough by themselves. There are none where the sum does not explain the death.
	Remedies []ceiling.Remedy
}

// need states the sum: "It needs about 1.4 GiB: 0.6 weights + 0.8 KV cache; the limit is 300 MiB."
func (s Setup) need() string {
	f := s.Forecast.Fit
	device, subject := f.RAM(), "It needs"
	room := format.Size(device.CapacityBytes-device.OtherBytes) + " were free"
	switch {
	case s.Cause == GPUMemory:
		device = slices.MaxFunc(f.Devices[:len(f.Devices)-1], func(a, b ceiling.Use) int {
			return cmp.Compare(a.ShortBytes-a.FreeBytes, b.ShortBytes-b.FreeBytes)
		})
		return fmt.Sprintf("On GPU %d it needs about %s; %s are free.", *device.GPU, device.Sum(), format.Size(device.CapacityBytes-device.OtherBytes))
	case len(f.Devices) > 1:
		subject = "In RAM it needs"
	case s.Forecast.AssumesRAM:
		subject = "With all of it in RAM, it needs"
	}
	if s.Cause == Limit {
		room = "the limit is " + format.Size(s.Limit.Bytes)
	} else if len(s.Forecast.Remedies) == 0 {
		return fmt.Sprintf("%s about %s.", subject, device.Sum())
	}
	text := fmt.Sprintf("%s about %s; %s.", subject, device.Sum(), room)
	if f.Fits && f.Capped(sample.Change{}) != (sample.Change{}) {
		text += " Saved prompts come on top of that, and can outgrow it."
	}
	return text
}

// remedies adds a step for each change that the forecast shows to be enough.
func (s Setup) remedies(advice *steps) {
	onlyMoreRAM := !slices.ContainsFunc(s.Forecast.Remedies, func(r ceiling.Remedy) bool { return r.RAMBytes == 0 })
	namesSetting := false
	for _, remedy := range s.Forecast.Remedies {
		settings := strings.Join(wording.Change(s.Subject.Engine, &s.Forecast.Settings, remedy.Change), " ")
		namesSetting = namesSetting || settings != ""
		if remedy.RAMBytes > 0 {
			advice.add("%s", s.enoughRAM(remedy.RAMBytes, settings))
		} else {
			advice.add("%s: `%s`%s.", purpose(remedy.Change), settings, s.callersToo(remedy.Change))
		}
	}
	advice.addIf(onlyMoreRAM, "No shorter context or smaller cache is enough: with less memory, it takes a smaller model.")
	if namesSetting {
		s.whereToSet(advice)
	}
	offersRAM := slices.ContainsFunc(s.Forecast.Remedies, func(r ceiling.Remedy) bool { return r.RAMBytes > 0 })
	if s.Cause == Limit && !offersRAM {
		advice.add("%s", s.doubleLimit())
	}
}

func (s Setup) enoughRAM(bytes int64, caps string) string {
	text := "Free enough RAM for it to have " + format.Size(bytes) + "."
	if s.Cause == Limit {
		text = s.raiseLimit(bytes)
	}
	if caps != "" {
		text += " Also set `" + caps + "`, so that saved prompts stay within that."
	}
	return text
}

func purpose(c sample.Change) string {
	offloads := c.GPULayers != nil || c.ExpertLayersInRAM != nil
	switch {
	case c.CacheType != "":
		return "Halve the KV cache"
	case offloads:
		return "Put less on the GPU"
	case c.Context > 0:
		return "Shorten the context"
	}
	return "Cap what it saves of past prompts"
}

// callersToo is for an engine where a model's or a request's own context wins over the server's.
func (s Setup) callersToo(c sample.Change) string {
	own := s.Forecast.Settings.Context
	shortens := c.Context > 0 && own != nil && c.Context < *own
	setting := wording.HabitsOf(s.Subject.Engine).OwnContext
	if setting == "" || !shortens {
		return ""
	}
	return ", and no larger " + setting + " in the model or a request"
}
