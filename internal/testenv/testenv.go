// Package testenv lets a test say what it needs from outside Go. Where that is missing the test
// skips with the reason, unless [RequireVariable] says that it should have been installed.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// RequireVariable names the environment variable which, if not empty, makes such a skip a failure.
const RequireVariable = "IWARP_REQUIRE_TOOLS"

// Program returns the path of a program that the test needs, and that a Debian package provides.
func Program(tb testing.TB, name, debianPackage string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, "%s is not installed (Debian package %s)", name, debianPackage)
	}
	return path
}

// Missing ends a test that cannot run for want of something that could be installed.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv(RequireVariable) != "" {
		tb.Fatalf("%s, and %s forbids skipping", reason, RequireVariable)
	} else {
		tb.Skip(reason)
	}
}
