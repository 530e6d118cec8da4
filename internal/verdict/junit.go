package verdict

import (
	"fmt"
	"strings"

	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/junit"
)

// Suite gives a file's verdict as a test suite, with a case for each rule. A case fails if the
// rule is violated; warnings and notes become its output.
func Suite(file File, ignored map[string]bool) junit.Suite {
	suite := junit.Suite{Name: file.Name}
	if file.Err != nil {
		suite.Cases = []junit.Case{{Name: "read", Result: junit.Error, Message: file.Err.Error()}}
		return suite
	}
	for _, r := range judge.Rules() {
		c := junit.Case{Name: r.ID}
		var detail strings.Builder
		for _, f := range file.Findings {
			if f.Rule != r.ID {
				continue
			}
			if writeFinding(&detail, "", f); f.Severity == judge.Violation && c.Result == junit.Pass {
				c.Result, c.Message = junit.Fail, fmt.Sprintf("%s: %s", f.Where(), f.Observed)
			}
		}
		if c.Detail = detail.String(); ignored[r.ID] {
			c.Result, c.Message = junit.Skip, "ignored"
		}
		if r.Section != "" || c.Detail != "" {
			suite.Cases = append(suite.Cases, c)
		}
	}
	return suite
}
