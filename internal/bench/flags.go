package bench

// PresetFlags lists the sizing flags that mean something to a preset.
func PresetFlags(name string) []string {
	chosen, _ := Plan{Preset: name}.preset()
	return chosen.takes
}
