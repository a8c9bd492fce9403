//go:build !unix

package suite

import "errors"

func (s *server) freeze() error { return errors.ErrUnsupported }

func (s *server) thaw() error { return errors.ErrUnsupported }
