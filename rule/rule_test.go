package rule_test

import (
	"errors"
	"fmt"
	"regexp"
	"testing"

	"github.com/iwarp/iwarp/rule"
)

func TestCatalogueIsWellFormed(t *testing.T) {
	form := regexp.MustCompile(`^rfc\d{4}/[0-9A-Z]+(\.\d+)*/[a-z0-9]+(-[a-z0-9]+)*$`)
	seen := map[string]bool{}
	for r := range rule.All() {
		if !form.MatchString(r.ID) || seen[r.ID] {
			t.Errorf("the ID %q is malformed or repeated", r.ID)
		}
		if r.Terminates && !r.Code.Defined() {
			t.Errorf("%s has code %v, which no RFC assigns", r.ID, r.Code)
		}
		seen[r.ID] = true
	}
}

func TestErrorsMatchTheirRules(t *testing.T) {
	local, remote := rule.STagValid.Errorf("detail"), &rule.Error{Code: rule.STagValid.Code}
	for _, c := range []struct {
		err  error
		rule *rule.Rule
		want bool
	}{
		{local, rule.STagValid, true},
		{local, rule.STagWritable, false},
		{remote, rule.STagValid, true},
		{remote, rule.STagWritable, true},
		{remote, rule.STagBounds, false},
		// RFC 5040 4.8: a local catastrophic error may carry any number.
		{&rule.Error{Code: rule.Code{Number: 77}}, rule.LocalFailure, true},
		{&rule.Error{}, rule.StartupKey, false},
	} {
		if got := errors.Is(c.err, c.rule); got != c.want {
			t.Errorf("%q matches %s: %t", c.err, c.rule.ID, got)
		}
	}
}

func ExampleRule_Errorf() {
	err := rule.CRC.Errorf("the third FPDU has a wrong CRC")
	fmt.Println(err)
	fmt.Println(errors.Is(err, rule.CRC))
	// Output:
	// the third FPDU has a wrong CRC (RFC 5044 4.4, Terminate 2/0/2)
	// true
}

func ExampleCode_Meaning() {
	code := rule.Code{Layer: rule.LayerDDP, Type: 1, Number: 1}
	fmt.Println(code, "means that", code.Meaning())
	// Output: 1/1/1 means that we wrote outside its region
}
