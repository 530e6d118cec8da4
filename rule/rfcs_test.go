package rule_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/rule"
)

// projectNames gives the paths, tests and rule IDs of the project.
func projectNames(project fs.FS) (map[string]bool, error) {
	names := map[string]bool{}
	for r := range rule.All() {
		names[r.ID] = true
	}
	declaration := regexp.MustCompile(`(?m)^func ((?:Test|Example|Fuzz)\w*)\(`)
	err := fs.WalkDir(project, ".", func(path string, entry fs.DirEntry, err error) error {
		switch names[path] = true; {
		case err != nil:
			return err
		case path != "." && entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(project, path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			names[string(match[1])] = true
		}
		return err
	})
	return names, err
}

func TestRFCsNamesOnlyWhatExists(t *testing.T) {
	project := os.DirFS("..")
	names, err := projectNames(project)
	if err != nil {
		t.Fatal(err)
	}
	text, err := fs.ReadFile(project, "RFCs.md")
	if err != nil {
		t.Fatal(err)
	}
	// A test, or anything with a slash that starts with a letter: a path or a rule ID.
	mentions := regexp.MustCompile("`((?:Test|Example|Fuzz)\\w*|[a-z][\\w.-]*/[\\w./-]*)`").FindAllSubmatch(text, -1)
	if len(mentions) == 0 {
		t.Fatal("RFCs.md names nothing")
	}
	for _, mention := range mentions {
		if name := strings.TrimSuffix(string(mention[1]), "/"); !names[name] {
			t.Errorf("RFCs.md names %s, which does not exist", name)
		}
	}
}

func TestRFCsGivesEachRowATestOrAReason(t *testing.T) {
	text, err := os.ReadFile("../RFCs.md")
	if err != nil {
		t.Fatal(err)
	}
	// Section, requirement, status, code, tests and cases.
	rows := regexp.MustCompile(`(?m)^\| [\dA-Z][\d., A]* \|[^|\n]+\| ([^|\n]+) \|[^|\n]+\|([^|\n]+)\|[^|\n]+\|$`).FindAllStringSubmatch(string(text), -1)
	if len(rows) == 0 {
		t.Fatal("RFCs.md has no rows")
	}
	met, test := regexp.MustCompile(`^(yes|partly: \w)`), regexp.MustCompile("`(Test|Fuzz)\\w+`")
	for _, row := range rows {
		if status, tests := row[1], row[2]; !strings.HasPrefix(status, "host") && (!met.MatchString(status) || !test.MatchString(tests)) {
			t.Errorf("this row lacks a test, or does not say what is missing:\n%s", row[0])
		}
	}
}
