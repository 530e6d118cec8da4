package capture

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestExpansionPastTheLimitIsRefused(t *testing.T) {
	m := &meter{source: iotest.OneByteReader(strings.NewReader("0123456789")), limit: 4}
	if read, err := io.ReadAll(m); !errors.Is(err, ErrLimit) || len(read) > 5 {
		t.Errorf("read %q, and then %v", read, err)
	}
}
