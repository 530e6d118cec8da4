package conform

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the list of cases, and the links to it in RFCs.md")

const casesPage = "docs/conformance-cases.md"

// alsoCovers names the sections whose cases also test a requirement that is stated elsewhere.
var alsoCovers = map[string][]string{
	"rfc5044/7.2": {"rfc5041/6.2.1"}, "rfc5044/7.1": {"rfc5044/7.1.2"}, "rfc6581/9": {"rfc6581/9.1", "rfc6581/9.2"},
	"rfc5043/6.3": {"rfc5044/7.1.2"}, "rfc5041/4.2": {"rfc5041/5.2", "rfc5041/7.1"}, "rfc5041/6.2.2": {"rfc5041/7.1"},
	"rfc5041/8.2": {"rfc5042/6.1.1"}, "rfc5041/8.3": {"rfc5042/6.2.1", "rfc5042/6.2.2"}, "rfc5040/3.1": {"rfc5040/4.1"},
	"rfc5042/6.4.3.3": {"rfc5040/6.1"},
}

func anchor(section string) string { return strings.NewReplacer("/", "", ".", "").Replace(section) }

func listOfCases() string {
	page, section := "# Conformance cases\n\nThe cases of [`iwarpd conform`](conformance.md), by the section whose requirement they test.\n"+
		"`go test ./internal/conform -run TestDocs -update` writes this page.\n", ""
	for _, c := range All() {
		if path.Dir(c.ID) != section {
			section = path.Dir(c.ID)
			page += "\n## " + section + "\n\n| Case | Level | Only for | Expected |\n|---|---|---|---|\n"
		}
		page += fmt.Sprintf("| `%s` | %v | %s | %s |\n", path.Base(c.ID), c.Rule.Level, strings.Join(c.Needs(), ", "), c.Expected)
	}
	return page
}

// linked fills the last column of each RFC's table, and gives the sections that have no row.
func linked(page string) (_ string, unlinked map[string]int) {
	counts := map[string]int{}
	for _, c := range All() {
		counts[path.Dir(c.ID)]++
	}
	unlinked = maps.Clone(counts)
	lines, rfc := strings.Split(page, "\n"), ""
	for i, line := range lines {
		if heading, ok := strings.CutPrefix(line, "## "); ok {
			rfc = "rfc" + strings.TrimPrefix(strings.Split(heading, ":")[0], "RFC ")
		}
		cells := strings.Split(line, "|")
		if len(cells) != 8 || !regexp.MustCompile(`^ [\dA-Z][\d., A]*$`).MatchString(cells[1]) {
			continue
		}
		cells[6] = " "
		for section := range strings.SplitSeq(cells[1], ",") {
			own := rfc + "/" + strings.TrimSpace(section)
			delete(unlinked, own)
			for _, name := range append([]string{own}, alsoCovers[own]...) {
				if counts[name] > 0 {
					cells[6] += fmt.Sprintf("[%s](%s#%s) ", strings.TrimPrefix(name, rfc+"/"), casesPage, anchor(name))
				}
			}
		}
		lines[i] = strings.Join(cells, "|")
	}
	return strings.Join(lines, "\n"), unlinked
}

func TestDocsListAndLinkEveryCase(t *testing.T) {
	root := filepath.Join("..", "..")
	rfcs, unlinked := linked(string(must(os.ReadFile(filepath.Join(root, "RFCs.md")))))
	if len(unlinked) > 0 {
		t.Errorf("RFCs.md has no row for the cases of %v", unlinked)
	}
	for name, want := range map[string]string{"RFCs.md": rfcs, casesPage: listOfCases()} {
		file := filepath.Join(root, name)
		if *update {
			must(0, os.WriteFile(file, []byte(want), 0o644))
		}
		if string(must(os.ReadFile(file))) != want {
			t.Errorf("%s is out of date: run this test with -update", name)
		}
	}
}

func TestDocsExplainEachOfSiwsDeviations(t *testing.T) {
	explained := map[*Case]bool{}
	page := string(must(os.ReadFile("../../docs/conformance.md")))
	for _, name := range regexp.MustCompile("`(rfc\\d+/[^`]+)`").FindAllStringSubmatch(page, -1) {
		maps.Copy(explained, must(matchingAny(name[1:])))
	}
	for c := range must(ReadKnown("../../interop/testdata/siw-deviations.txt")) {
		if !explained[c] {
			t.Errorf("docs/conformance.md does not mention %s", c.ID)
		}
	}
}
