//go:build !unix

package suite

import "errors"

func freeze(int) error { return errors.ErrUnsupported }

func thaw(int) error { return errors.ErrUnsupported }

func flushDisks() {}
