//go:build !linux

package child

import "os"

func executable() (string, error) { return os.Executable() }

// Only the program's process group can be reached here.
func adoptOrphans() {}

func children() []int { return nil }
