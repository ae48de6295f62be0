//go:build !linux

package netns

import "errors"

// Do is for Linux only.
func Do(int, func() error) error { return errors.ErrUnsupported }
