//go:build !linux

package lab

import (
	"errors"
	"syscall"
)

func unshare(*syscall.SysProcAttr) error { return errors.ErrUnsupported }

func furnish() error { return errors.ErrUnsupported }
