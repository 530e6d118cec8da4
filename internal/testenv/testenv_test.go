package testenv_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	text string
}

func (v *verdict) Skip(args ...any) { v.text = "skip: " + fmt.Sprint(args...) }
func (v *verdict) Fatalf(format string, args ...any) {
	v.text = "fail: " + fmt.Sprintf(format, args...)
}

func TestProgram(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	const reason = "no-such-program is not installed (Debian package its-package)"
	for _, c := range []struct{ name, program, require, want string }{
		{"present", self, "1", ""},
		{"missing", "no-such-program", "", "skip: " + reason},
		{"missing but required", "no-such-program", "1", "fail: " + reason + ", and IWARP_REQUIRE_TOOLS forbids skipping"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(testenv.RequireVariable, c.require)
			got := &verdict{TB: t}
			testenv.Program(got, c.program, "its-package")
			if got.text != c.want {
				t.Errorf("got %q, want %q", got.text, c.want)
			}
		})
	}
}
