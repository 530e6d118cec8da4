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
