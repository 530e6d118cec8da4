package cm_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/verbs/cm"
)

func TestAReasonIsCutToWhatSiwTakes(t *testing.T) {
	for text, want := range map[string]string{
		"busy":                   "busy",
		strings.Repeat("a", 600): strings.Repeat("a", 251),
		strings.Repeat("é", 300): strings.Repeat("é", 125),
	} {
		if got := string(cm.Reason(errors.New(text)).PrivateData); got != want {
			t.Errorf("%d bytes became %q", len(text), got)
		}
	}
}
