//go:build !linux

package kernelsctp

import (
	"cmp"
	"context"

	"github.com/iwarp/iwarp/sctpadapt"
)

// Dial reports [ErrUnsupported].
func Dial(_ context.Context, _ string, config Config) (sctpadapt.Association, error) {
	_, err := config.resolved()
	return nil, cmp.Or(err, ErrUnsupported)
}

// Listen reports [ErrUnsupported].
func Listen(_ context.Context, _ string, config Config) (sctpadapt.Listener, error) {
	_, err := config.resolved()
	return nil, cmp.Or(err, ErrUnsupported)
}
